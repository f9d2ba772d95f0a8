"""Tools: each reads an AnnData, computes, and stores the result in it."""

from .._evaluation.explanation import Explanation
from ._check_map import check_map
from ._compare_topology import compare_topology
from ._explain import explain
from ._find_loops import find_loops
from ._gsne import gsne
from ._project import project
from ._sweep_lam import sweep_lam

__all__ = ["Explanation", "check_map", "compare_topology", "explain", "find_loops", "gsne", "project", "sweep_lam"]
