"""How groups look in the plots and in the report: their colours, which lie on top, and where their names go."""

from itertools import cycle, islice
from typing import Any, cast

import numpy as np
from scipy.spatial import KDTree

from . import _scanpy

_RARE_SHARE = 0.5  # of an even share
LUMINANCE_WEIGHTS = (0.3, 0.59, 0.11)


def category_colors(stored: list[Any] | None, count: int) -> list[str]:
    """Return the stored colours with their transparency. A label that has none gets one that no other label has."""
    from matplotlib.colors import is_color_like, to_hex, to_rgba

    given: list[Any] = [None] * count if stored is None else stored[:count]
    known = [to_hex(color, keep_alpha=to_rgba(color)[3] < 1) if is_color_like(color) else None for color in given]
    if all(known):
        return cast(list[str], known)
    usual, taken = _usual_colors(count), set(known)
    spare = cycle([color for color in usual if color not in taken] or usual)
    return [color or next(spare) for color in known]


def _usual_colors(count: int) -> list[str]:
    """These are scanpy's, but its long lists lose the pale, the black and the grey."""
    from matplotlib import rcParams
    from matplotlib.colors import to_hex, to_rgb

    if count <= len(own := rcParams["axes.prop_cycle"].by_key().get("color", ())):
        return [to_hex(color) for color in own[:count]]
    palettes = _scanpy.plots().palettes
    rgb = np.array([to_rgb(color) for color in palettes.default_102])
    is_clear = (np.abs(rgb @ LUMINANCE_WEIGHTS - 0.45) < 0.27) & (np.ptp(rgb, axis=1) > 0.25)
    return [to_hex(color) for color in islice(cycle([*palettes.default_20, *rgb[is_clear]]), count)]


def is_rare(sizes: np.ndarray) -> np.ndarray:
    """Tell which groups others would hide. Batches of like size are not among them, and stay mixed."""
    return sizes < _RARE_SHARE * sizes.sum() / max(np.count_nonzero(sizes), 1)


def heights(sizes: np.ndarray) -> np.ndarray:
    """Return the layer in which each group is drawn: 0 for all common groups, and the highest for the rarest."""
    return np.where(is_rare(sizes), np.argsort(np.argsort(-sizes, kind="stable")), 0)


def heart(points: np.ndarray) -> np.ndarray:
    """Return the cell with a third of its group nearest around it. The median of a ring or of two islands is empty."""
    sample = thinned(points)
    return sample[KDTree(sample).query(sample, [min(len(sample) // 3 + 2, len(sample))])[0].argmin()]


def thinned(points: np.ndarray) -> np.ndarray:
    return points[:: -(-len(points) // 500)]
