"""Whether a stored graph still describes the cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from .._core.distances import ANGULAR_METRICS
from .._core.sampling import sample_cells, stream
from .._errors import InputError
from .graph import Edges, StoredGraph
from .representation import Representation

# Annoy's "angular" is the root of the cosine distance. The others are SciPy's.
_MEASURABLE_METRICS = (
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "canberra", "braycurtis"),
    *(*ANGULAR_METRICS, "angular"),
)
_SAMPLED_CELLS, _SAMPLED_EDGES = 100, 8
# Nine edges in ten must agree this well. float16 storage costs 0.1%; a new PCA of a subset, tens of per cent.
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Origin:
    """The columns and the metric that a graph was built with."""

    representation: Representation
    metric: str


def lost_share(graph: StoredGraph, edges: Edges) -> float | None:
    """Return the share of missing edges if too many are gone, as after `adata[mask]`."""
    counts = np.isfinite(edges.lengths).sum(axis=1)
    width = edges.lengths.shape[1]
    lost = 1 - float(counts.mean()) / width
    # A search is cheap, so an ordinary graph has to be nearly whole. One that no search can replace is kept longer.
    most_lost, fewest = (0.5, 1) if graph.integration or graph.is_precomputed else (0.1, width / 2)
    return lost if lost > most_lost or counts.min() < fewest else None


def find_origin(graph: StoredGraph, edges: Edges, candidates: Sequence[Representation]) -> Origin | None:
    """Return the first candidate that reproduces a sample of the stored lengths, up to one factor.

    Records leave things out, so other metrics are tried (a `transformer` brings its own), and so are fewer columns
    where there is no `n_pcs`, as in scanpy's own PBMC data.
    """
    if graph.integration == "WNN" or graph.metric not in _MEASURABLE_METRICS:
        return Origin(candidates[0], graph.metric)
    rng = stream(0, "graph check")
    cells = sample_cells(len(edges.indices), _SAMPLED_CELLS, rng)
    sampled = np.ix_(cells, sample_cells(edges.indices.shape[1], _SAMPLED_EDGES, rng))
    stored = edges.lengths[sampled].astype(np.float64)
    rows, places = np.unique(np.column_stack([cells, edges.indices[sampled]]), return_inverse=True)

    for candidate in candidates:
        try:
            groups = candidate.values(rows).astype(np.float64)[places.reshape(len(cells), -1)]
        except InputError:
            if len(candidates) == 1:
                return Origin(candidate, graph.metric)  # raised again when all cells are read, with the true count
            continue
        may_be_fewer = graph.n_pcs is None and not candidate.holds_variables
        for metric, n_columns, measured in _measurements(groups, graph.metric, may_be_fewer=may_be_fewer):
            if _agree(stored, measured):
                return Origin(replace(candidate, n_columns=n_columns), metric)
    return None


def _measurements(groups: np.ndarray, recorded: str, *, may_be_fewer: bool) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield ways to measure from the first cell of each group to the others, the likeliest first."""
    width = groups.shape[2]
    for metric in dict.fromkeys([recorded, *_MEASURABLE_METRICS]):
        name = "cosine" if metric == "angular" else metric
        measured = np.concatenate([cdist(group[:1], group[1:], name) for group in groups])
        yield metric, width, np.sqrt(measured) if metric == "angular" else measured
    if may_be_fewer:
        lengths = np.sqrt(np.cumsum((groups[:, :1] - groups[:, 1:]) ** 2, axis=2))
        for n_columns in range(width - 1, 0, -1):
            yield "euclidean", n_columns, lengths[:, :, n_columns - 1]


def _agree(stored: np.ndarray, measured: np.ndarray) -> bool:
    known = np.isfinite(stored) & np.isfinite(measured)
    if known.sum() < np.isfinite(stored).sum() / 2:  # as for a correlation in one column
        return False
    stored, measured = stored[known], measured[known]
    apart = (stored > 0) & (measured > 0)
    if not apart.any():
        return not measured.any() and not stored.any()
    measured = measured * np.median(stored[apart] / measured[apart])
    errors = np.abs(measured - stored) / np.maximum(stored, np.median(stored[apart]))
    return bool(np.quantile(errors, 0.9) < _TOLERANCE)
