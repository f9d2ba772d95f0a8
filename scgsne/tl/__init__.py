"""Tools: each reads an AnnData, computes, and stores the result in it."""

from ._compare_topology import compare_topology
from ._gsne import gsne
from ._project import project
from ._sweep_lam import sweep_lam

__all__ = ["compare_topology", "gsne", "project", "sweep_lam"]
