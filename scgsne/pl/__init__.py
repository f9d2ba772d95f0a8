"""Plots of what the tools stored.

As in scanpy, each takes `ax` to draw into and `show`, and returns its axes unless it has shown them.
`report` writes a web page instead.
"""

from ._check_map import check_map
from ._explain import explain
from ._gsne import gsne
from ._lam_sweep import lam_sweep
from ._loops import loops
from ._report import report
from ._shepard import shepard
from ._topology import betti_curves, persistence_diagram

__all__ = [
    "betti_curves",
    "check_map",
    "explain",
    "gsne",
    "lam_sweep",
    "loops",
    "persistence_diagram",
    "report",
    "shepard",
]
