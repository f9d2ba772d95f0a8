"""How far new cells lie from the reference, in the input, and whether they are unlike all of it.

A cell is strange in two ways. Its *reach*, the mean distance to its nearest reference cells, can be long beside theirs.
And its *offset* from their mean can point where the reference's cells hardly ever deviate from their own neighbours.
The second finds a quiet cell type whose nearest cells are noisy, which no distance does.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .._method.inputs.long_distances import principal_axes

_SAMPLED_CELLS = 2048
_LEAST_REACH = 0.1  # of the median; copies of one cell have none
_JUDGES = 40  # with 14, a few mislabelled B cells in the reference hid two thirds of the new ones
_AXES = 50
_STRANGEST_SHARE = 0.01  # of the reference's own cells, which sets the threshold
_LEAST_THRESHOLD = 3.2  # four standard deviations of a Gaussian, so that data without odd cells have no novel ones
_OTHER_SAMPLE = 2.5  # other donors had up to so many times the reference's own share of novel cells
# A known rare type is strange too. So a novel cell must also be this much stranger than most of its judges,
# which spares a type of about a dozen cells or more.
_LEAD, _OUTDONE_SHARE = 1.2, 0.7


class Novelty:
    """Calibrated on a sample of the reference, each cell of which is judged as if it were new."""

    def __init__(self, index: NeighborIndex, n_near: int, workers: Workers) -> None:
        self._index, self._n_near = index, n_near
        self._n_judges = min(_JUDGES, max(2, len(index) // 10))
        self._count = max(n_near, self._n_judges)
        cells = sample_cells(len(index), _SAMPLED_CELLS, stream(0, "reach"))
        indices, squared = index.among_itself(self._count, workers, cells)
        reaches = _reach(squared[:, :n_near])
        self._least = _LEAST_REACH * (np.median(reaches[reaches > 0]) if reaches.any() else 1.0)

        points = index.points[cells]
        self._axes = principal_axes(points, min(_AXES, len(points) - 1))
        self._axes = self._axes[np.einsum("ij,kj->ik", points, self._axes).std(axis=0) > 1e-3 * self._least]
        directions = self._directions(points, indices)
        with serial_blas():
            spread = np.eye(directions.shape[1]) + directions.T @ directions  # the 1 steadies a small sample
            self._whitening = np.linalg.inv(np.linalg.cholesky(spread / len(directions)))

        traits = self._with_judges(self._traits(points, indices, squared), indices, workers)
        # A new cell had no part in the whitening. This is what each of these would get without its own.
        traits[:, 0, 2] /= np.sqrt(1 - np.square(traits[:, 0, 2]).clip(max=len(cells) / 2) / len(cells))
        signs = _signs(traits[:, : 1 + self._n_judges])[:, 0]
        self._middle, high = np.quantile(signs, [0.5, 0.9], axis=0)
        self._unit = np.maximum(high - self._middle, 0.02)
        self._threshold = max(_LEAST_THRESHOLD, np.quantile(self._strangeness(signs), 1 - _STRANGEST_SHARE))
        self._chance = (self._is_novel(traits).sum() + 1) / len(cells)  # that a known cell counts as novel

    def judge(self, points: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's reach over that of its nearest reference cells, and whether it is novel."""
        indices, squared = self._index.query(points, self._count)
        traits = self._with_judges(self._traits(self._index.converted(points), indices, squared), indices, workers)
        theirs = np.maximum(traits[:, 1 : 1 + self._n_near, 0], self._least)
        return traits[:, 0, 0] / theirs.mean(axis=1), self._is_novel(traits)

    def is_beyond_chance(self, n_novel: int, n_cells: int) -> bool:
        """Whether there are more novel cells than another sample of the known types would have."""
        expected = _OTHER_SAMPLE * self._chance * n_cells
        return bool(n_novel > expected + 3 * expected**0.5)

    def _is_novel(self, traits: np.ndarray) -> np.ndarray:
        strangeness = self._strangeness(_signs(traits[:, : 1 + self._n_judges]))
        usual_here = np.quantile(strangeness[:, 1:], _OUTDONE_SHARE, axis=1)
        return strangeness[:, 0] > np.maximum(self._threshold, _LEAD * usual_here)

    def _strangeness(self, signs: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.maximum(signs - self._middle, 0) / self._unit, axis=-1)

    def _traits(self, points: np.ndarray, indices: np.ndarray, squared: np.ndarray) -> np.ndarray:
        """Return a row a cell: its reach to its nearest and to its judges, and how rare its offset's direction is."""
        rarity = np.linalg.norm(np.einsum("ij,kj->ik", self._directions(points, indices), self._whitening), axis=1)
        wide = np.maximum(_reach(squared[:, : self._n_judges]), self._least)
        return np.column_stack([_reach(squared[:, : self._n_near]), wide, np.maximum(rarity, 0.1)]).astype(np.float32)

    def _directions(self, points: np.ndarray, indices: np.ndarray) -> np.ndarray:
        judges = indices[:, : self._n_judges].ravel()
        shares = np.full(len(judges), 1 / self._n_judges, np.float32)
        means = sparse.csr_array(
            (shares, judges, self._n_judges * np.arange(len(points) + 1)), (len(points), len(self._index))
        )
        offsets = np.einsum("ij,kj->ik", points - means @ self._index.points, self._axes).astype(np.float64)
        return offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), self._least)

    def _with_judges(self, traits: np.ndarray, indices: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the traits of each cell, followed by those of its nearest reference cells."""
        known = self._known_traits
        unseen = np.unique(indices[np.isnan(known[indices]).any(axis=2)])
        for some in blocks(len(unseen), 2**15) if len(unseen) else ():
            cells = unseen[some]
            known[cells] = self._traits(
                self._index.points[cells], *self._index.among_itself(self._count, workers, cells)
            )
        return np.concatenate([traits[:, None], known[indices]], axis=1)

    @cached_property
    def _known_traits(self) -> np.ndarray:
        """Filled as needed, so a small query does not search a whole atlas. Threads that race write equal values."""
        return np.full((len(self._index), 3), np.nan, np.float32)


def _signs(traits: np.ndarray) -> np.ndarray:
    """Return the logarithms of each reach over the mean of the judges', and of each rarity."""
    return np.log(np.stack([traits[..., 1] / traits[:, 1:, 1].mean(axis=1, keepdims=True), traits[..., 2]], axis=-1))


def _reach(squared: np.ndarray) -> np.ndarray:
    found = np.isfinite(squared)
    return np.where(found, np.sqrt(squared), 0).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
