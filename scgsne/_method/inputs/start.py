"""Where the cells begin."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._checks import as_points, as_table
from ..._errors import InputError, warn
from ..._fast.sampling import stream
from ..settings import Settings
from .long_distances import LongDistances

# Parts copies of a cell, and gives an input of one feature a second direction to move in.
_JITTER = 1e-3
_WIDEST_PER_ROOT_CELL, _WIDEST_FOR_FEW = 3, 200  # several times the width of a finished map
_MAX_COORDINATE = 1e5  # float32 still resolves a hundredth of a unit


@dataclass(frozen=True)
class Start:
    """ "pca", "random", "array" (used as given), or the name of another layout, which is scaled to suit."""

    name: str
    positions: np.ndarray | None = None
    anchors: np.ndarray | None = None  # where an old map had each cell, or NaN. The name "anchor" begins as "pca" does

    def take(self, cells: np.ndarray) -> "Start":
        return Start(self.name, *(None if rows is None else rows[cells] for rows in (self.positions, self.anchors)))

    def place(self, long_distances: LongDistances, settings: Settings) -> np.ndarray:
        n_components, rng = settings.n_components, stream(settings.random_state, "start")
        if self.name == "array" and self.positions is not None:
            return _unfolded(self.positions, rng)
        noise = rng.standard_normal((len(long_distances.charges), n_components))
        if self.name == "random" and self.positions is None:
            return noise.astype(np.float32)
        layout = long_distances.principal_components if self.positions is None else self.positions
        layout = layout[:, :n_components].astype(np.float64)
        layout -= layout.mean(axis=0)
        if self.positions is None:
            # Each heavy tail points outward. A third moment would turn on a few cells.
            layout *= np.where(np.einsum("ij,ij->j", layout, np.abs(layout)) < 0, -1, 1)
        noise *= _JITTER
        noise[:, : layout.shape[1]] += layout / (layout.std(axis=0).max() or 1)
        return noise.astype(np.float32)


def _unfolded(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the array as given, but jittered if it is flat or has coincident cells, which no force would mend."""
    start = positions.astype(np.float32)
    offsets = start - start.mean(axis=0, dtype=np.float64)
    variances = np.linalg.eigvalsh(np.einsum("ij,ik->jk", offsets, offsets) / len(start))
    if variances[0] > 1e-10 * variances[-1] and len(np.unique(start, axis=0)) > len(start) / 2:
        return start
    return (offsets + _JITTER * (variances[-1] ** 0.5 or 1) * rng.standard_normal(start.shape)).astype(np.float32)


def given_start(values: Any, name: str, shape: tuple[int, int]) -> Start:
    """Check an array that the user wants the cells to begin at."""
    if (found := tuple(as_table(values, name).shape)) != shape:
        raise InputError(f"{name} must have shape {shape}, a row a cell and a column a map axis, not {found}.")
    positions = as_points(values, name)
    if np.abs(positions).max() > _MAX_COORDINATE:
        raise InputError(f"{name} is used as given, and must lie within ±{_MAX_COORDINATE:g}. Scale it down.")
    if not np.ptp(positions, axis=0).any():
        raise InputError(f"{name} puts every cell at one point, where no force parts them. Use 'pca' or 'random'.")
    if np.ptp(positions, axis=0).max() > (widest := _WIDEST_PER_ROOT_CELL * len(positions) ** 0.5 + _WIDEST_FOR_FEW):
        warn(f"{name} is wider than {widest:,.0f}, where cells barely pull on each other. It is scaled down.")
        return Start("scaled array", positions)
    return Start("array", positions)
