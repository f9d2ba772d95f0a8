"""Betti curves, persistence diagrams and the representation topology divergence, on arrays.

All of it works on the ranks of pairwise distances, so data and maps of any scale can be compared.
GUDHI computes the homology, and is imported on first use.
"""

from ._measures import BettiCurves, betti_curves, bottleneck_distance, persistence_diagrams, rtd, wasserstein_distance

__all__ = [
    "BettiCurves",
    "betti_curves",
    "bottleneck_distance",
    "persistence_diagrams",
    "rtd",
    "wasserstein_distance",
]
