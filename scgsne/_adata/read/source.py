"""The representation that a tool works on, and whether the stored graph may stand for its neighbours."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ... import _scanpy
from ..._checks import as_integer
from ..._errors import InputError, warn
from ..._fast.runtime.workers import Workers
from ..._fast.sampling import sample_cells, stream
from ..._method.inputs.neighbors import MAX_DEFAULT_PERPLEXITY
from ..._method.settings import NEIGHBORS_PER_PERPLEXITY
from .catalog import PCA_KEYS, Catalog, Representation
from .gaps import STRAIGHT_METRICS, find_gaps, missed_by_weights
from .graph import Edges, StoredGraph

_COMMON_METRICS = (*STRAIGHT_METRICS, "cityblock", "chebyshev", "canberra", "braycurtis")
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
    warning: str | None = None

    def without_graph(self, obstacle: str, *, is_stale: bool = False) -> "Source":
        warning = "Run `sc.pp.neighbors` again, since other tools still read the old graph." if is_stale else None
        if (graph := self.graph) and graph.integration:
            warning = f"That drops what {graph.integration} did. To keep it, run it again on these cells."
        elif graph and graph.is_precomputed:
            warning = "That drops the distances or weights that the graph was given. To keep them, build it again."
        return Source(self.representation, graph, None, obstacle, warning)

    def announce(self) -> None:
        """Say where the neighbours come from: in the log, or as a warning if the user would expect otherwise."""
        news = f"Using the {self.graph} and {self.representation}."
        if self.edges is None:
            news = f"{self.obstacle}: searching for {self.representation.metric} neighbours in {self.representation}."
        if self.warning:
            warn(f"{news} {self.warning}")
        else:
            _scanpy.info(f"    {news}")


def find_source(
    catalog: Catalog, graph: StoredGraph | None, request: Request, workers: Workers, most_neighbors: float = 0
) -> Source:
    """Choose the representation, and then judge the graph if it claims to describe that representation."""
    use_rep, n_pcs = request.use_rep, None if request.n_pcs is None else as_integer("n_pcs", request.n_pcs, 0)
    if graph is None:
        return Source(catalog.choose(use_rep, n_pcs), None)
    if not (candidates := _candidates(catalog, graph, request)):
        source = Source(catalog.choose(use_rep, n_pcs), graph)
        cause = f"was not built on {source.representation.name}" if use_rep else "was built on columns that are gone"
        return source.without_graph(f"The {graph} {cause}", is_stale=not use_rep)
    if graph.distances is None and graph.connectivities is None:
        source = Source(candidates[0].measured_by(graph.metric), graph).without_graph(f"The {graph} is gone")
    else:
        edges = graph.edges(int(max(most_neighbors, NEIGHBORS_PER_PERPLEXITY * MAX_DEFAULT_PERPLEXITY)), workers)
        source = _judge(candidates, graph, edges, request)
    if n_pcs is None or source.representation.new_pca is not None or graph.integration == "WNN":
        return source
    # This comes last, since only its edges may tell how many columns a graph was built on.
    built_on = source.representation
    wanted = catalog.choose(built_on.key if n_pcs else use_rep, n_pcs).measured_by(built_on.metric)
    source = replace(source, representation=wanted)
    is_kept = wanted.params == built_on.params or (source.graph or graph).is_precomputed
    return source if is_kept else source.without_graph(f"The {graph} was built on other columns")


def _candidates(catalog: Catalog, graph: StoredGraph, request: Request) -> list[Representation]:
    """Return the representations that both the request and the graph allow, the likeliest first."""
    use_rep, n_pcs = request.use_rep, request.n_pcs
    if graph.integration == "WNN" and use_rep is None and not catalog.pca_keys():
        joined = [(name, part) for name, part in catalog.modalities.items() if name in graph.modality_reps]
        for name, part in sorted(joined, key=lambda modality: modality[1].n_obs < catalog.n_obs):
            recorded_key, recorded_n_pcs = graph.modality_reps[name]
            if key := part.find(recorded_key) or part.key_for(None, recorded_n_pcs):
                return [catalog.choose(f"{name}:{key}", n_pcs or recorded_n_pcs)]
    if graph.integration == "WNN" or (use_rep and graph.is_precomputed):  # any may serve the global term
        return [catalog.choose(use_rep, n_pcs)]
    origins = possible_origins(catalog, graph)
    if use_rep is not None:
        return [origin for origin in origins if origin.key == catalog.key_for(use_rep, n_pcs)]
    return origins or ([] if graph.use_rep else [catalog.choose(None, graph.n_pcs or n_pcs)])


def possible_origins(catalog: Catalog, graph: StoredGraph) -> list[Representation]:
    """Return those that are still there, with the columns that the graph used, the likeliest first."""
    if graph.use_rep is not None:  # a trip through R renames a PCA
        named = catalog.find(graph.use_rep)
        keys: list[Any] = catalog.pca_keys() if named is None and graph.use_rep in PCA_KEYS else [named]
    else:
        others = catalog.serviceable_keys() if graph.is_precomputed or graph.distances is None else []
        keys = [catalog.key_for(None, graph.n_pcs), *catalog.pca_keys(), *others]
    origins = []
    for key in filter(None, dict.fromkeys(keys)):
        with suppress(InputError):
            whole = catalog.whole(key)  # bbknn records 50 columns however few there are
            origins.append(whole if whole.holds_variables else whole.first(min(graph.n_pcs or 0, whole.n_columns)))
    return origins


def _judge(candidates: list[Representation], graph: StoredGraph, edges: Edges, request: Request) -> Source:
    """Keep the edges if they are still these cells' neighbours, or if no search could find them again."""
    has_lengths, was_given = graph.distances is not None, graph.is_precomputed
    if graph.integration == "WNN" or (graph.integration and not has_lengths) or graph.metric not in _COMMON_METRICS:
        used = candidates[0] if graph.integration == "WNN" else candidates[0].measured_by(graph.metric)
        return _if_whole(Source(used, graph, edges), graph, edges)
    origin = _reproducing(candidates, graph, edges) if has_lengths else _joined_by(candidates, graph)
    if origin is not None:
        graph = replace(graph, metric=origin[1], is_precomputed=False)  # a search can stand in for it after all
        source = Source(origin[0].measured_by(graph.metric), graph, edges)
        if not has_lengths:
            return source.without_graph(f"The {graph} has no distances")
        source = _if_whole(source, graph, edges)
        return source if source.edges is None or graph.integration else _if_complete(source, graph, edges, was_given)
    source = Source(candidates[0].measured_by(graph.metric), graph, edges)
    if has_lengths and not (was_given or graph.integration):
        obstacle = f"The {graph} is stale, as its edge lengths are not the distances between these cells"
        return source.without_graph(obstacle, is_stale=True)
    if request.use_rep and not (has_lengths or graph.use_rep or request.neighbors_key or was_given):
        return source.without_graph(f"The {graph} was not built on {source.representation.name}")
    warning = "They no longer match. Build the graph again." if graph.use_rep and not was_given else None
    graph = replace(graph, is_precomputed=not graph.integration)
    return _if_whole(replace(source, graph=graph, warning=warning), graph, edges)


def _if_whole(source: Source, graph: StoredGraph, edges: Edges) -> Source:
    """Drop the graph if too many edges are gone, as after `adata[mask]`."""
    counts, width = np.isfinite(edges.lengths).sum(axis=1), edges.lengths.shape[1]
    # A search is cheap, so an ordinary graph has to be nearly whole. One that no search can replace is kept longer.
    most_lost, fewest = (0.5, 1) if graph.integration or graph.is_precomputed else (0.1, width / 2)
    if (lost := 1 - counts.mean() / width) > most_lost or counts.min() < fewest:
        return source.without_graph(f"The {graph} has lost {lost:.0%} of its edges, leaving cells with few or none")
    return source


def _if_complete(source: Source, graph: StoredGraph, edges: Edges, was_given: bool) -> Source:
    """Every stored edge may be true, and whole classes of others be absent. Widening would never find them."""
    try:
        missed, cut_off = find_gaps(source.representation, edges, graph.metric)
    except InputError:  # raised again when all cells are read, with the true count
        return source
    if not cut_off and missed <= (_FEW_MISSED if was_given else _SOME_MISSED):
        return source
    fault = f"The {graph} lacks {missed:.0%} of the edges to nearest neighbours"
    if cut_off:
        fault = f"The {graph} has no edges between groups of cells that are neighbours, as after `anndata.concat`"
    if was_given or (missed > _MANY_MISSED and cut_off < _STRAY_CELLS):  # it may be meant so
        warning = f"{fault}. It is used as it is. If that is not meant, run `sc.pp.neighbors`."
        is_expected = was_given and cut_off < _STRAY_CELLS
        return replace(source, graph=replace(graph, is_precomputed=True), warning=None if is_expected else warning)
    return source.without_graph(fault, is_stale=cut_off >= _STRAY_CELLS)


def _joined_by(candidates: list[Representation], graph: StoredGraph) -> tuple[Representation, str] | None:
    """Return the candidate whose nearest neighbours these weights join, with the metric."""
    origin, least, weights = None, _FEW_MISSED, graph.weights()
    for candidate in candidates:
        with suppress(InputError):  # raised again if it is chosen
            if (missed := missed_by_weights(candidate.measured_by(graph.metric), weights, graph.metric)) < least:
                origin, least = (candidate, graph.metric), missed
    return origin


def _reproducing(
    candidates: list[Representation], graph: StoredGraph, edges: Edges
) -> tuple[Representation, str] | None:
    """Return the first candidate, with its metric, that gives a sample of the stored lengths, up to one factor."""
    rng = stream(0, "graph check")
    cells = sample_cells(len(edges.indices), _SAMPLED_CELLS, rng)
    sampled = np.ix_(cells, sample_cells(edges.indices.shape[1], _SAMPLED_EDGES, rng))
    rows, places = np.unique(np.column_stack([cells, edges.indices[sampled]]), return_inverse=True)
    for candidate in candidates:
        with suppress(InputError):  # raised again if it is chosen
            groups = candidate.values(rows).astype(np.float64)[places.reshape(len(cells), -1)]
            may_be_fewer = graph.n_pcs is None and not candidate.holds_variables
            for metric, n_columns, measured in _measurements(groups, graph.metric, may_be_fewer=may_be_fewer):
                if _agree(edges.lengths[sampled].astype(np.float64), measured):
                    return candidate.first(n_columns), metric
    return None


def _measurements(groups: np.ndarray, recorded: str, *, may_be_fewer: bool) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield ways to measure from the first cell of each group to the others, the likeliest first.

    Records leave things out: a `transformer` brings its own metric, and scanpy's own PBMC data have no `n_pcs`.
    """
    for metric in dict.fromkeys([recorded, *_COMMON_METRICS]):
        name, power = ("cosine", 0.5) if metric == "angular" else (metric, 1)  # Annoy's. The others are SciPy's.
        yield metric, groups.shape[2], np.concatenate([cdist(group[:1], group[1:], name) for group in groups]) ** power
    lengths = np.sqrt(np.cumsum((groups[:, :1] - groups[:, 1:]) ** 2, axis=2))
    for n_columns in range(groups.shape[2] - 1, 0, -1) if may_be_fewer else ():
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
