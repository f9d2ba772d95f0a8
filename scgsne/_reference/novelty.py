"""Novelty from the genes: neighbourhoods of the query that express other genes than the most similar reference cells.

A PCA that was made without a type drops what sets it apart, so nothing here looks at the query in the reference's
space. Expression is log1p of counts per 10,000, and a gene's *excess* is in units of its spread within a profile.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import kmeans_plusplus
from sklearn.utils.extmath import randomized_svd

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import ALONE, Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .units import applied, to_total

KNOWN = -1
PROFILED_CELLS, SAMPLED_CELLS, FEWEST_CELLS = 20_000, 10_000, 10
_TOTAL = 1e4
# With 200 profiles for 7,000 cells, the few mislabelled NK cells of a reference hid half of the new ones.
_USUAL_PROFILES, _SMALL_PROFILE, _LARGE_PROFILE, _K_MEANS_STEPS = 60, 20, 120, 8
_SMALLEST_PROFILE = 5  # a smaller one would give its cells' expression away
_LEAST_VARIANCE = 0.25  # keeps a silent gene from counting without bound
_MOST_CENTRES, _COMPANIONS = 2000, (5, 40)
_STEADY_COMPANIONS = 20  # fewer give a noisier score, which must be higher to count
_MOST_GENES, _PCA_GENES, _COMPONENTS = 6000, 1000, 15
_MARKERS, _MIXING_STEPS = 10, 2
# For where no other kind of cell shows the batch effect. Known cells of another donor stay under it.
_LEAST_LONE_SCORE = 0.55
_SIGNS, _STRONGEST_SIGN = 5, 1.5  # no gene counts for more, or XIST alone would make a new type
# The genes that cells lack tell a new type from a donor's state of a known one. Shallow cells lack genes too, so those
# count only as far as others are gained.
_LACK_WEIGHT, _MOST_LACK = 1.5, 2.0
# The contrast of known cells rises with a batch effect that is both strong and broad, as another technology's is.
_THRESHOLD, _RISE_WITH_STRENGTH, _RISE_WITH_BREADTH, _MOST_RISE = 1.355, 0.8, 5.0, 1.27
_BATCH_MARGIN = 1.5  # a batch effect is not of one size in all types
_KIND_WIDTH = 0.6  # a squared distance, over the variance between the profiles
_FIT = 1.3  # times the least squared residual of a kind
# Another technology moves all abundant genes with at least this spread, and its own markers by so many times as much.
_LEAST_BREADTH, _BROAD_EFFECT = 0.35, 3.5


def distinct(cells: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Return the rows without copies, which resampling leaves, and which would all bear out one cell's noise."""
    hashes = sparse.csr_array(cells) @ stream(0, "copies").random(cells.shape[1])
    return np.sort(np.unique(hashes, return_index=True)[1])


def profile_of_each(points: np.ndarray, workers: Workers) -> np.ndarray:
    """Part reference cells into small clusters by k-means, from a start that finds rare types."""
    count = max(min(len(points) // _SMALL_PROFILE + 1, _USUAL_PROFILES), len(points) // _LARGE_PROFILE)
    with serial_blas():
        centres = kmeans_plusplus(points, count, random_state=0)[0]
    for step in itertools.count():
        nearest = _nearest(centres, points, 1, workers)[:, 0]
        sizes = np.bincount(nearest, minlength=len(centres))
        kept = sizes >= (1 if step < _K_MEANS_STEPS else min(_SMALLEST_PROFILE, int(sizes.max())))
        if step >= _K_MEANS_STEPS and kept.all():
            break
        centres = (_members(nearest, len(centres)) @ points)[kept] / sizes[kept, None].astype(np.float32)
    return nearest


@dataclass(frozen=True)
class Profiles:
    """The mean expression of small clusters of the reference."""

    means: np.ndarray
    sizes: np.ndarray
    variances: np.ndarray  # of each gene within the clusters

    @classmethod
    def of(cls, parts: Iterable[sparse.csr_array], clusters: np.ndarray) -> Self:
        """The parts are consecutive cells, proportional to their counts."""
        sizes, start = np.bincount(clusters), 0
        sums = squares = np.zeros(1)
        for part in parts:
            logged, start = _logged(part, _TOTAL), start + part.shape[0]
            sums = sums + (_members(clusters[start - part.shape[0] : start], len(sizes)) @ logged).toarray()
            squares = squares + logged.power(2).sum(axis=0)
        means = sums / sizes[:, None]
        variances = (squares - (sums * means).sum(axis=0)).clip(0) / max(len(clusters) - len(sizes), 1)
        return cls(means.astype(np.float16), sizes, variances.astype(np.float32))


class NovelGroups:
    """Judges a sample of the query, and then gives each cell the group of its nearest. It can be pickled."""

    def __init__(
        self, sample: sparse.csr_array, profiles: Profiles, genes: np.ndarray, share: float, workers: Workers
    ) -> None:
        """The sample has these `genes` of the profiles, which hold this `share` of the reference's counts."""
        self._total = _TOTAL * share
        cells, spread = _logged(sample, self._total), np.sqrt(profiles.variances[genes] + _LEAST_VARIANCE)
        mean = cells.mean(axis=0)
        variance = (cells.power(2).mean(axis=0) - mean**2) / spread**2
        self._genes = np.argsort(-variance, kind="stable")[:_PCA_GENES]
        scaled = (cells[:, self._genes].toarray() - mean[self._genes]) / spread[self._genes]
        with serial_blas():
            axes = randomized_svd(scaled, min(_COMPONENTS, *scaled.shape), n_iter=2, random_state=0)[2]
        self._axes = axes.T / spread[self._genes, None]
        points = cells[:, self._genes] @ self._axes

        self._centres = points[sample_cells(len(points), _MOST_CENTRES, stream(0, "centres"))]
        companions = _nearest(points, self._centres, int(np.clip(len(points) ** 0.5, *_COMPANIONS)), workers)
        used = np.argsort(-variance - mean / spread, kind="stable")[:_MOST_GENES]
        cells = cells[:, used] @ sparse.diags_array(1 / spread[used])
        known = profiles.means[:, genes[used]] / spread[used]
        touched = _nearest(self._centres, points, 1, workers)[companions, 0]
        with serial_blas():
            excess, is_novel, self.is_one_kind = _judge(cells, companions, touched, known, profiles.sizes)

        self._groups = _groups(is_novel, touched)
        strongest = (-excess[self._groups == group].mean(axis=0) for group in range(self._groups.max() + 1))
        self.markers = [genes[used[np.argsort(each, kind="stable")[:_MARKERS]]] for each in strongest]

    def __call__(self, linear: sparse.csr_array) -> np.ndarray:
        """Return each cell's novel group, or KNOWN."""
        if not self.markers:
            return np.full(linear.shape[0], KNOWN)
        points = _logged(linear, self._total)[:, self._genes] @ self._axes
        return self._groups[_nearest(self._centres, points, 1, ALONE)[:, 0]]


def _judge(
    cells: sparse.csr_array, companions: np.ndarray, touched: np.ndarray, profiles: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return each neighbourhood's excess, whether it is novel, and whether the query's known cells are of one kind.

    `touched` has the neighbourhood that each of the `companions` is nearest to.
    """
    count, average = companions.shape[1], _averaging(companions, cells.shape[0])
    means = (average @ cells).toarray()
    mixtures = _closest_mixtures(means, profiles)
    uncertainty = (1 / (count - 1) + np.square(mixtures) @ (1 / sizes)).astype(np.float32)[:, None]
    doubt = 2 * np.sqrt(((average @ cells.power(2)).toarray() - means**2).clip(0) * uncertainty)
    residuals = means - mixtures @ profiles
    scores, noise = _score(residuals - doubt), max(1, _STEADY_COMPANIONS / count) ** 0.5

    # A batch effect touches all cells, so where some neighbourhoods fit well, those that fit far worse do not show one.
    kinds = _kinds(mixtures, profiles, sizes, scores <= 5 * max(scores.min(), 0) + 0.4, scores)
    batch = _batch_effect(residuals, kinds)
    abundant = batch[np.argsort(-mixtures[scores.argmin()] @ profiles)[:_PCA_GENES]]
    breadth = 1.48 * np.median(np.abs(abundant - np.median(abundant)))
    # One new type can look like one kind or two. Then only a broad effect can be told from it.
    if kinds.max() == 0 or (kinds.max() == 1 and breadth < _LEAST_BREADTH):
        return residuals - doubt, scores > max(_LEAST_LONE_SCORE * noise, _BROAD_EFFECT * breadth), True
    residuals = means - _closest_mixtures(means - batch, profiles) @ profiles
    excess, lack = (sign * residuals - doubt - _BATCH_MARGIN * (sign * batch).clip(0) for sign in (1, -1))
    gained, lost = (_score(side.clip(0, _STRONGEST_SIGN), _SIGNS) for side in (excess, lack))
    contrast = (gained + np.minimum(_LACK_WEIGHT * lost, _MOST_LACK * gained))[touched[:, : count // 2]].mean(axis=1)
    rise = min(_RISE_WITH_STRENGTH * _score(batch[None])[0], _RISE_WITH_BREADTH * breadth, _MOST_RISE)
    return excess, contrast > max(_THRESHOLD + rise, _THRESHOLD * noise), False


def _kinds(
    mixtures: np.ndarray, profiles: np.ndarray, sizes: np.ndarray, is_plausible: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Part the plausible neighbourhoods by where in the reference they fit, starting each kind from the best."""
    centred = profiles - np.average(profiles, axis=0, weights=sizes)
    gram, kinds = centred @ centred.T, np.full(len(mixtures), -1)
    while (is_left := is_plausible & (kinds < 0)).any():
        offsets = mixtures - mixtures[np.where(is_left, scores, np.inf).argmin()]
        squared = (offsets @ gram * offsets).sum(axis=1)
        kinds[is_left & (squared <= _KIND_WIDTH * np.average(gram.diagonal(), weights=sizes))] = kinds.max() + 1
    return kinds


def _batch_effect(residuals: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return what most kinds have left over where they fit best, however many of the query's cells are new."""
    batch, members = np.zeros(residuals.shape[1], np.float32), [kinds == kind for kind in range(kinds.max() + 1)]
    lengths = np.square(residuals).sum(axis=1)
    for _ in range(2):
        misfits = lengths - 2 * residuals @ batch + batch @ batch
        each = [
            residuals[kind & (misfits <= _FIT * max(misfits[kind].min(), 0) + 1e-3)].mean(axis=0) for kind in members
        ]
        batch = np.sort(each, axis=0)[len(each) // 2]
    return batch


def _closest_mixtures(means: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Weigh the profiles so that they come closest to each mean, by Frank and Wolfe's steps from the closest one.

    A neighbourhood on the border of two types, or one of doublets, is then nothing new.
    """
    gram, products, rows = profiles @ profiles.T, means @ profiles.T, np.arange(len(means))
    weights = np.eye(len(profiles), dtype=np.float32)[(gram.diagonal() - 2 * products).argmin(axis=1)]
    for _ in range(_MIXING_STEPS):
        mixed = weights @ gram
        gains = (products - mixed) - ((products - mixed) * weights).sum(axis=1, keepdims=True)
        lengths = (gram.diagonal() - 2 * mixed + (mixed * weights).sum(axis=1, keepdims=True)).clip(1e-3)
        best = (gains / np.sqrt(lengths)).argmax(axis=1)
        steps = (gains / lengths)[rows, best].clip(0, 1)
        weights *= 1 - steps[:, None]
        weights[rows, best] += steps
    return weights


def _score(excess: np.ndarray, count: int = _MARKERS) -> np.ndarray:
    count = min(count, excess.shape[1])
    return np.concatenate(
        [np.partition(excess[rows], -count, axis=1)[:, -count:].mean(axis=1) for rows in blocks(len(excess), 256)]
    )


def _groups(is_novel: np.ndarray, touched: np.ndarray) -> np.ndarray:
    """Number the connected sets of novel neighbourhoods."""
    groups = np.full(len(is_novel), KNOWN)
    if is_novel.any():
        links = _averaging(touched, len(is_novel))[is_novel][:, is_novel]
        groups[is_novel] = connected_components(links, directed=False)[1]
    return groups


def _logged(linear: sparse.csr_array, total: float) -> sparse.csr_array:
    return applied(np.log1p, to_total(linear, total)).astype(np.float32)


def _nearest(among: np.ndarray, points: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    index = NeighborIndex(np.ascontiguousarray(among), workers, exact=True)
    return np.concatenate(workers.map(lambda rows: index.query(points[rows], count)[0], blocks(len(points))))


def _members(codes: np.ndarray, n_codes: int) -> sparse.csr_array:
    return _averaging(codes[:, None], n_codes).T.tocsr()


def _averaging(indices: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Return the matrix that takes, for each row of indices, the mean of the rows that it names."""
    weights = np.full(indices.size, 1 / indices.shape[1], np.float32)
    rows = np.repeat(np.arange(len(indices)), indices.shape[1])
    return sparse.csr_array((weights, (rows, indices.ravel())), (len(indices), n_columns))
