"""Whether the cells that an anchor names are these cells, judged by who lies beside whom on its map and in the data.

A neighbour's rank is the share of all cells that lie nearer. It is uniform for a cell that has another's place. One
cell type on a new PCA has ranks nearly as high, so a part of the cells is suspected only where the others fit well.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from ..._errors import InputError
from ..._fast.sampling import sample_cells, stream

_SAMPLED_CELLS, _NEIGHBORS = 1000, 7
_LEAST_EVIDENCE = 3.0  # in standard errors, that neighbours in the data are closer on the old map than any two cells
_SHIFTS = (-3, -2, -1, 1, 2, 3)
_RENUMBERED = (
    "The names are row numbers, which pass to other cells when one is dropped or moved. Give the cells their barcodes "
    "as `obs_names` on both sides."
)
_RECURRING = (
    "Barcodes recur between samples, so put the sample's name into `obs_names` in the same way on both sides: a "
    "suffix such as '-1' changes with the order of the samples."
)


def require_same_cells(positions: np.ndarray, points: np.ndarray, names: pd.Index, n_old: int) -> None:
    """Refuse old positions of which all or a part belong to other cells. A cell without one has NaN."""
    held = np.flatnonzero(~np.isnan(positions[:, 0]))
    sample = np.sort(sample_cells(len(held), _SAMPLED_CELLS, stream(0, "anchor")))
    in_data, on_map = _distances(points[held[sample]]), _distances(positions[held[sample]])
    nearest = _nearest(in_data)
    # A new integration changes a sound cell's neighbours in only one of these two directions.
    ranks = np.stack([_ranks(on_map, nearest), _ranks(in_data, _nearest(on_map))])
    is_other = _knows_nothing(ranks[0]) or _is_mostly_chance(ranks) or _has_strays(ranks) or _has_a_stray_run(ranks)
    is_numbered = len(names) > 0 and names[:: len(names) // 100 + 1].str.isdigit().all()
    # Where rows are sorted by type, the next row's place is nearly right, so it is tried against the cell's own.
    for shift in _SHIFTS if is_numbered and not is_other else ():
        shifted = _ranks(_distances(positions[held[(sample + shift) % len(held)]]), nearest)
        gains = np.log(ranks[0] / shifted).mean(axis=1)
        has_closed_gaps = len(names) < n_old and names[-1] == str(len(names) - 1)
        is_other |= _heaviest_run(gains - 0.25)[1] > 15 or (has_closed_gaps and gains.mean() > -0.1)
    if is_other:
        raise InputError(
            "Some or all of the cells that the anchor shares with the data seem to be other cells: they do not lie "
            f"beside their neighbours on the old map. {_RENUMBERED if is_numbered else _RECURRING}"
        )


def _distances(points: np.ndarray) -> np.ndarray:
    lengths = cdist(points, points)
    np.fill_diagonal(lengths, np.inf)
    return lengths


def _nearest(lengths: np.ndarray) -> np.ndarray:
    count = min(_NEIGHBORS, len(lengths) // 5)
    return np.argpartition(lengths, count, axis=1)[:, :count]


def _ranks(lengths: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    reaches = np.take_along_axis(lengths, neighbors, axis=1)
    nearer = [(lengths < reach[:, None]).sum(axis=1) for reach in reaches.T]
    return (np.transpose(nearer) + 0.5) / (len(lengths) - 1)


def _knows_nothing(ranks: np.ndarray) -> bool:
    """Pairs can count twice, so half as many are taken to be independent."""
    return bool(0.5 - ranks.mean() < min(_LEAST_EVIDENCE / (6 * ranks.size) ** 0.5, 0.25))


def _is_mostly_chance(ranks: np.ndarray) -> bool:
    """True if many neighbours are far, and as many of those lie on the far side of the map as halfway there."""
    halfway, across = (((low < ranks) & (ranks <= low + 0.35)).sum(axis=(1, 2)) for low in (0.3, 0.65))
    return bool(((across > 0.15 * ranks[0].size) & (across > 0.75 * halfway + 4 * halfway**0.5)).all())


def _has_strays(ranks: np.ndarray) -> bool:
    """True if many cells fit closely, and the ranks of the others do not thin out towards the far side of the map."""
    close, _, far, across = np.histogram(np.median(ranks, axis=2).min(axis=0), [0, 0.1, 0.4, 0.5, 1])[0].tolist()
    return bool(close >= ranks.shape[1] / 4 and across >= max(far, 8, 0.02 * ranks.shape[1]))


def _has_a_stray_run(ranks: np.ndarray) -> bool:
    """True if adjacent rows, such as a sample's, fit no better than chance, and the rest fit well."""
    by_cell = ranks.mean(axis=2)
    run, excess = _heaviest_run(by_cell[0] - 0.35)
    rest = np.delete(by_cell[0], run)
    if excess < 2.5 or len(rest) < 10:
        return False
    return bool(by_cell[:, run].mean(axis=1).min() > 0.47 - 0.3 / (run.stop - run.start) ** 0.5 and rest.mean() < 0.4)


def _heaviest_run(values: np.ndarray) -> tuple[slice, float]:
    sums = np.concatenate([[0], np.cumsum(values)])
    stop = int(np.argmax(sums - np.minimum.accumulate(sums)))
    start = int(np.argmin(sums[: stop + 1]))
    return slice(start, stop), float(sums[stop] - sums[start])
