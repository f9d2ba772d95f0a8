"""What was done to counts, read off the values, since scanpy records no total and other records get lost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .._fast.runtime.workers import blocks

Function = Callable[[np.ndarray], np.ndarray]

NO_LOG, LOG, NOT_COUNTS = "none", "log1p", "not counts"
# Each with its inverse. The names are stored in references.
TRANSFORMS: dict[str, tuple[Function, Function]] = {
    NO_LOG: (np.asarray, np.asarray),
    LOG: (np.log1p, np.expm1),
    "log2": (lambda x: np.log1p(x) / np.log(2), lambda x: np.expm1(x * np.log(2))),
    "log10": (lambda x: np.log1p(x) / np.log(10), lambda x: np.expm1(x * np.log(10))),
    "log1p twice": (lambda x: np.log1p(np.log1p(x)), lambda x: np.expm1(np.expm1(x))),
}
NOT_NORMALISED = 0.0
TELLING_CELLS = 128
_STEP_ERROR = 0.02  # of one count; values that were saved with three decimals stay within it
_SAME_SUM, _SIMILAR_SUM = 1e-4, 0.02
_FEW_CELLS, _MOST_DEPTH = 12, 200_000


@dataclass(frozen=True)
class Units:
    """Values are `transform(counts * total / depth)`, where a cell's depth is the sum of its counts."""

    transform: str
    total: float = np.nan  # NaN if it cannot be told, as with size factors
    is_whole: bool = False  # whether all the genes that made up the depth are still there

    @classmethod
    def of(cls, sample: sparse.csr_array, likely_total: float = np.nan) -> Self:
        """`likely_total` is tried where the cells are too few to show their own."""
        cells = sample[np.flatnonzero(sample.sum(axis=1) > 0)[:TELLING_CELLS]].astype(np.float64)
        if not cells.nnz or sample.min() < 0:
            return cls(NOT_COUNTS)
        with np.errstate(over="ignore", invalid="ignore"):
            undone = {name: applied(inverse, cells) for name, (_, inverse) in TRANSFORMS.items()}
            for name, values in undone.items():
                if np.mean(np.abs(values.data - values.data.round().clip(1, 1e6)) < _STEP_ERROR) > 0.95:
                    return cls(name, NOT_NORMALISED)
            stepped = {name: _whole_steps(values) for name, values in undone.items()}
            spreads = {name: _spread(values.sum(axis=1)) for name, values in undone.items()}
        has_steps = stepped[name := max(stepped, key=stepped.__getitem__)] > 0
        if not has_steps:
            name = min(spreads, key=spreads.__getitem__) if min(spreads.values()) <= _SIMILAR_SUM else LOG
        steps = _least_values(undone[name])
        was_cut = spreads[name] > _SAME_SUM and (has_steps or len(steps) < _FEW_CELLS)
        if was_cut and (found := _total_from_steps(steps, likely_total)) > 0:
            return cls(name, found)
        if spreads[name] <= _SIMILAR_SUM:
            return cls(name, float(np.median(undone[name].sum(axis=1))), is_whole=True)
        return cls(name if has_steps else NOT_COUNTS)

    @property
    def is_normalised(self) -> bool:
        return self.total != NOT_NORMALISED

    def undo(self, values: sparse.csr_array) -> sparse.csr_array:
        """Return values that are proportional to each cell's counts."""
        return applied(TRANSFORMS.get(self.transform, TRANSFORMS[NO_LOG])[1], values)

    def redo(self, linear: sparse.csr_array) -> sparse.csr_array:
        return applied(TRANSFORMS.get(self.transform, TRANSFORMS[NO_LOG])[0], linear)


def applied(function: Function, values: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((function(values.data), values.indices, values.indptr), values.shape)


def times(values: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply each cell by its factor."""
    return applied(lambda data: data * np.repeat(factors, np.diff(values.indptr)), values)


def to_total(values: sparse.csr_array, total: float, sums: np.ndarray | None = None) -> sparse.csr_array:
    sums = values.sum(axis=1) if sums is None else sums
    return times(values, total / np.where(sums == 0, 1, sums))


def _least_values(values: sparse.csr_array) -> np.ndarray:
    """In normalised counts, a cell's least value stands for one count."""
    return values.min(axis=1, explicit=True).toarray().ravel()


def _whole_steps(values: sparse.csr_array) -> int:
    """Count the values that are whole multiples of their cell's least, if most are."""
    counts = times(values, 1 / _least_values(values)).data
    counts = counts[(counts > 1.5) & (counts < 100)]
    n_whole = int((np.abs(counts - counts.round()) < _STEP_ERROR).sum())
    return n_whole if n_whole > max(2, 0.7 * len(counts)) else 0


def _spread(sums: np.ndarray) -> float:
    if len(sums) == 1:  # only a round number can show that this is all of the cell
        return 0.0 if abs(sums[0] - np.round(sums[0], -2)) < 1e-5 * sums[0] else np.inf
    return float(np.nan_to_num(np.quantile(np.abs(sums / np.median(sums) - 1), 0.9), nan=np.inf))


def _total_from_steps(steps: np.ndarray, likely: float) -> float:
    """Find the total although genes were dropped: it is the least number of which every step is a whole fraction."""
    if len(steps) < _FEW_CELLS:
        return likely if _are_whole(likely / steps).all() else np.nan
    steps = np.sort(steps)[-TELLING_CELLS // 2 :]  # the shallow cells, whose depths float32 gives to the count
    for some in blocks(_MOST_DEPTH, 10_000):
        totals = np.arange(some.start + 1, some.stop + 1) * steps[len(steps) // 2]
        depths = totals[:, None] / steps
        if (found := np.flatnonzero(_are_whole(depths).mean(axis=1) > 0.9)).size:
            return float(np.median(depths[found[0]].round() * steps))
    return np.nan


def _are_whole(depths: np.ndarray) -> np.ndarray:
    """Cells of nearly equal depth would roughly agree on any small total, but not to the precision of float32."""
    return np.abs(depths - depths.round()) < np.minimum(2e-6 * depths, 0.1)
