"""Which way a finished map faces, and where it lies. The cost knows neither."""

import numpy as np

from ..._fast.layout import Layout
from ..anchoring import facing
from ..problem import Problem
from ..settings import Settings
from ..terms.anchor import Springs


def framed(positions: np.ndarray, problem: Problem, settings: Settings) -> tuple[np.ndarray, float]:
    """Return the map as it is stored, and the length that a unit of `positions` has there."""
    if problem.anchors is not None and settings.anchor_weight:
        layout = Layout.of(positions)
        scale, shift = Springs(problem.anchors).fitted(layout).frame(layout)
        return (scale * positions.astype(np.float64) + shift).astype(np.float32), float(scale)
    if problem.anchors is not None:
        return facing(positions, problem.anchors), 1.0
    if problem.start_name == "pca":
        return facing(positions, problem.start), 1.0
    return positions, 1.0
