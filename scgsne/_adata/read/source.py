"""The representation that a tool works on, and whether the stored graph may stand for its neighbours."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ... import _scanpy
from ..._checks import as_integer
from ..._errors import InputError, warn
from ..._fast.distances import ANGULAR_METRICS
from ..._fast.runtime.workers import Workers
from ..._fast.sampling import sample_cells, stream
from ..._method.inputs.neighbors import MAX_DEFAULT_PERPLEXITY
from ..._method.settings import NEIGHBORS_PER_PERPLEXITY
from .catalog import PCA_KEYS, Catalog, Representation
from .gaps import find_gaps, missed_by_connectivities
from .graph import Edges, StoredGraph

_GLOBAL_METRICS = {"angular": "cosine", **{name: name for name in ANGULAR_METRICS}}
# Annoy's "angular" is the root of the cosine distance. The others are SciPy's.
_MEASURABLE_METRICS = (
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "canberra", "braycurtis"),
    *(*ANGULAR_METRICS, "angular"),
)
_SAMPLED_CELLS, _SAMPLED_EDGES = 100, 8
# Nine edges in ten must agree this well. float16 storage costs 0.1%; a new PCA of a subset, tens of per cent.
_TOLERANCE = 0.01
# Shares of the true neighbours that a graph lacks. Widening makes up for some. A very rough search misses up to
# 0.29 on real data, and a graph of two batches that lacks the edges within or between them, half.
_FEW_MISSED, _SOME_MISSED, _MANY_MISSED = 0.1, 0.2, 0.35
_STRAY_CELLS = 0.01  # an approximate search can leave a small island


@dataclass(frozen=True)
class Request:
    """What the user said about where the cells are."""

    use_rep: str | None = None
    n_pcs: int | None = None
    neighbors_key: str | None = None


@dataclass(frozen=True)
class Source:
    """`edges` are the stored graph's if it can serve; otherwise `obstacle` says why it cannot."""

    representation: Representation
    graph: StoredGraph | None
    edges: Edges | None = None
    obstacle: str = "There is no stored graph"
    is_stale: bool = False
    doubt: str | None = None  # a warning about edges that are used all the same

    def without_graph(self, obstacle: str, *, is_stale: bool = False) -> "Source":
        return Source(self.representation, self.graph, None, obstacle, is_stale)

    def announce(self) -> None:
        """Say where the neighbours come from: in the log, or as a warning if the user would expect otherwise."""
        graph, representation = self.graph, self.representation
        searching = f"{self.obstacle}: searching for {representation.metric} neighbours in {representation}."
        if graph is not None and self.edges is not None:
            _scanpy.info(f"    using the {graph} and {representation}")
            if self.is_stale:
                warn(f"The {graph} no longer matches {representation}. It is used all the same; build it again.")
            elif self.doubt:
                warn(self.doubt)
        elif graph is not None and graph.integration:
            warn(f"{searching} That drops what {graph.integration} did. To keep it, run it again on these cells.")
        elif graph is not None and graph.is_precomputed:
            given = "weights" if graph.distances is None else "distances"
            warn(f"{searching} That drops the {given} that the graph was given. To keep them, build it again.")
        elif self.is_stale:
            warn(f"{searching} Run `sc.pp.neighbors` again, since other tools still read the old graph.")
        else:
            _scanpy.info(f"    {searching}")


def find_source(
    catalog: Catalog, graph: StoredGraph | None, request: Request, workers: Workers, most_neighbors: float = 0
) -> Source:
    """Choose the representation, and then judge the graph if it claims to describe that representation."""
    request = replace(request, n_pcs=None if request.n_pcs is None else as_integer("n_pcs", request.n_pcs, 0))
    if graph is None:
        return Source(catalog.choose(request.use_rep, request.n_pcs), None)
    candidates = _candidates(catalog, request, graph)
    if not candidates:
        wanted = catalog.choose(request.use_rep, request.n_pcs)
        if request.use_rep is not None:
            return Source(wanted, graph, obstacle=f"The {graph} was not built on {wanted.name}")
        return Source(wanted, graph, obstacle=f"The {graph} was built on columns that are gone", is_stale=True)
    most = int(max(most_neighbors, NEIGHBORS_PER_PERPLEXITY * MAX_DEFAULT_PERPLEXITY))
    if graph.distances is not None:
        source = _judge(candidates, graph, graph.edges(most, workers))
    elif graph.connectivities is not None:
        source = _judge_connectivities(candidates, graph, graph.edges(most, workers), request)
    else:
        source = Source(_measured_as(graph, candidates[0]), graph, obstacle=f"The {graph} is gone from `obsp`")
    return _with_requested_columns(catalog, request, source)


def _candidates(catalog: Catalog, request: Request, graph: StoredGraph) -> list[Representation]:
    """Return the representations that both the request and the graph allow, the likeliest first."""
    if graph.integration == "WNN":  # no one representation built it, so any may serve the global term
        return [_wnn_representation(catalog, graph, request.use_rep, request.n_pcs)]
    if request.use_rep is not None and graph.is_precomputed:
        return [catalog.choose(request.use_rep, request.n_pcs)]
    candidates = possible_origins(catalog, graph)
    if request.use_rep is not None:
        wanted = catalog.key_for(request.use_rep, request.n_pcs)
        return [candidate for candidate in candidates if candidate.key == wanted]
    if candidates or graph.use_rep is not None or catalog.key_for(None, request.n_pcs) is not None:
        return candidates
    new = catalog.choose(None, request.n_pcs)  # a new PCA, which may be the one that was deleted
    return [replace(new, n_columns=min(graph.n_pcs or new.n_columns, new.n_columns))]


def possible_origins(catalog: Catalog, graph: StoredGraph) -> list[Representation]:
    """Return those that are still there, with the columns that the graph used, the likeliest first."""
    origins = []
    for key in _possible_keys(catalog, graph):
        try:
            whole = catalog.choose(key, None)
        except InputError:
            continue
        if whole.holds_variables or not graph.n_pcs:
            origins.append(whole)
        elif graph.n_pcs <= whole.n_columns or graph.integration:  # bbknn records 50 however few there are
            origins.append(replace(whole, n_columns=min(graph.n_pcs, whole.n_columns)))
    return origins


def _possible_keys(catalog: Catalog, graph: StoredGraph) -> list[str]:
    if graph.use_rep is not None:
        if (key := catalog.find(graph.use_rep)) is not None:
            return [key]
        return catalog.pca_keys() if graph.use_rep in PCA_KEYS else []  # a trip through R renames it
    default = catalog.key_for(None, graph.n_pcs)
    if default is None:
        return []
    could_be_any = graph.is_precomputed or (graph.distances is None and not graph.integration)
    return list(dict.fromkeys([default, *catalog.pca_keys(), *(catalog.serviceable_keys() if could_be_any else ())]))


def _wnn_representation(catalog: Catalog, graph: StoredGraph, use_rep: str | None, n_pcs: int | None) -> Representation:
    """Unless the user names another, take what the graph read in the first modality that has every cell."""
    if use_rep is None and not catalog.pca_keys():
        joined = [(name, part) for name, part in catalog.modalities.items() if name in graph.modality_reps]
        for name, part in sorted(joined, key=lambda modality: modality[1].n_obs < catalog.n_obs):
            recorded_key, recorded_n_pcs = graph.modality_reps[name]
            if key := part.find(recorded_key) or part.key_for(None, recorded_n_pcs):
                return catalog.choose(f"{name}:{key}", n_pcs or recorded_n_pcs)
    return catalog.choose(use_rep, n_pcs)


def _judge(candidates: list[Representation], graph: StoredGraph, edges: Edges) -> Source:
    """Keep the edges if they are still the distances between these cells, and enough of them are left."""
    origin = _find_origin(graph, edges, candidates)
    representation, metric = origin or (candidates[0], graph.metric)
    was_given = graph.is_precomputed
    if origin is not None:
        graph = replace(graph, metric=metric, is_precomputed=False)  # a search can stand in for it after all
    source = Source(_measured_as(graph, representation), graph, edges, is_stale=origin is None and not was_given)
    if source.is_stale and not graph.integration:
        obstacle = f"The {graph} is stale, as its edge lengths are not the distances between these cells"
        return source.without_graph(obstacle, is_stale=True)
    if (loss := _loss(graph, edges)) is not None:
        return source.without_graph(loss)
    if origin is None or graph.integration or metric not in _MEASURABLE_METRICS:
        return source
    return _judge_gaps(source, graph, edges, was_given=was_given)


def _judge_gaps(source: Source, graph: StoredGraph, edges: Edges, *, was_given: bool) -> Source:
    """Every stored edge may be true, and whole classes of others be absent. Widening would never find them."""
    try:
        gaps = find_gaps(source.representation, edges, graph.metric)
    except InputError:  # raised again when all cells are read, with the true count
        return source
    lack = f"The {graph} lacks {gaps.missed:.0%} of the edges to nearest neighbours"
    split = f"The {graph} has no edges between groups of cells that are neighbours, as after `anndata.concat`"
    if not gaps.cut_off and gaps.missed <= (_FEW_MISSED if was_given else _SOME_MISSED):
        return source
    if was_given or (gaps.missed > _MANY_MISSED and gaps.cut_off < _STRAY_CELLS):  # it may be meant so
        doubt = f"{split if gaps.cut_off else lack}. It is used as it is. If that is not meant, run `sc.pp.neighbors`."
        is_expected = was_given and gaps.cut_off < _STRAY_CELLS
        return replace(source, graph=replace(graph, is_precomputed=True), doubt=None if is_expected else doubt)
    return source.without_graph(split if gaps.cut_off else lack, is_stale=gaps.cut_off >= _STRAY_CELLS)


def _judge_connectivities(
    candidates: list[Representation], graph: StoredGraph, edges: Edges, request: Request
) -> Source:
    """Find the representation whose nearest neighbours these are. If there is none, the weights must serve."""
    representation, missed = _measured_as(graph, candidates[0]), 1.0
    metric = graph.metric if graph.metric in _MEASURABLE_METRICS else "euclidean"
    for candidate in () if graph.integration else (_measured_as(graph, each) for each in candidates):
        with suppress(InputError):  # raised again if it is chosen
            if (share := missed_by_connectivities(candidate, graph, metric)) < missed:
                representation, missed = candidate, share
        if missed == 0:
            break
    is_own = missed > _FEW_MISSED and not graph.integration
    if is_own and request.use_rep and not (graph.use_rep or request.neighbors_key or graph.is_precomputed):
        return Source(representation, graph, obstacle=f"The {graph} was not built on {representation.name}")
    graph = replace(graph, is_precomputed=is_own)
    source = Source(representation, graph, edges, is_stale=is_own and bool(graph.use_rep) and missed > 1 - _MANY_MISSED)
    return source if (obstacle := _loss(graph, edges)) is None else source.without_graph(obstacle)


def _measured_as(graph: StoredGraph, representation: Representation) -> Representation:
    if graph.integration == "WNN":
        return representation
    return representation.measured_by(_GLOBAL_METRICS.get(graph.metric, "euclidean"))


def _with_requested_columns(catalog: Catalog, request: Request, source: Source) -> Source:
    """Honour `n_pcs`. This comes last, since only its edges may tell how many columns a graph was built on."""
    graph, built_on = source.graph, source.representation
    if request.n_pcs is None or built_on.new_pca is not None or (graph and graph.integration == "WNN"):
        return source
    wanted = catalog.choose(built_on.key if request.n_pcs else request.use_rep, request.n_pcs)
    if (wanted.key, wanted.n_columns) == (built_on.key, built_on.n_columns):
        return source
    if graph and graph.is_precomputed:
        return replace(source, representation=wanted)
    return Source(wanted.measured_by(built_on.metric), graph, obstacle=f"The {graph} was built on other columns")


def _loss(graph: StoredGraph, edges: Edges) -> str | None:
    """Say so if too many edges are gone, as after `adata[mask]`."""
    counts = np.isfinite(edges.lengths).sum(axis=1)
    width = edges.lengths.shape[1]
    lost = 1 - float(counts.mean()) / width
    # A search is cheap, so an ordinary graph has to be nearly whole. One that no search can replace is kept longer.
    most_lost, fewest = (0.5, 1) if graph.integration or graph.is_precomputed else (0.1, width / 2)
    if lost > most_lost or counts.min() < fewest:
        return f"The {graph} has lost {lost:.0%} of its edges, leaving cells with few or none"
    return None


def _find_origin(
    graph: StoredGraph, edges: Edges, candidates: Sequence[Representation]
) -> tuple[Representation, str] | None:
    """Return the first candidate, with its metric, that reproduces a sample of the stored lengths, up to one factor.

    Records leave things out, so other metrics are tried (a `transformer` brings its own), and so are fewer columns
    where there is no `n_pcs`, as in scanpy's own PBMC data.
    """
    if graph.integration == "WNN" or graph.metric not in _MEASURABLE_METRICS:
        return candidates[0], graph.metric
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
                return candidate, graph.metric  # raised again when all cells are read, with the true count
            continue
        may_be_fewer = graph.n_pcs is None and not candidate.holds_variables
        for metric, n_columns, measured in _measurements(groups, graph.metric, may_be_fewer=may_be_fewer):
            if _agree(stored, measured):
                return replace(candidate, n_columns=n_columns), metric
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
