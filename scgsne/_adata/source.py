"""The representation that a tool works on, and whether the stored graph may stand for its neighbours."""

from dataclasses import dataclass, replace

from anndata import AnnData

from .. import _scanpy
from .._checks import as_integer
from .._core.distances import ANGULAR_METRICS
from .._core.neighbors.finding import (
    MAX_DEFAULT_PERPLEXITY,
)
from .._core.runtime.workers import Workers
from .._core.settings import NEIGHBORS_PER_PERPLEXITY
from .._errors import warn
from .graph import Edges, StoredGraph
from .graph_checks import find_origin, lost_share
from .origins import possible_origins, wnn_representation
from .representation import Representation, choose_representation, representation_key

_GLOBAL_METRICS = {"angular": "cosine", **{name: name for name in ANGULAR_METRICS}}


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

    def without_graph(self, obstacle: str, *, is_stale: bool = False) -> "Source":
        return Source(self.representation, self.graph, None, obstacle, is_stale)

    def announce(self) -> None:
        """Say where the neighbours come from: in the log, or as a warning if the user would expect otherwise."""
        graph, representation = self.graph, self.representation
        searching = f"{self.obstacle}: searching for {representation.metric} neighbours in {representation}."
        if graph is not None and self.edges is not None:
            _scanpy.info(f"    using the {graph} and {representation}")
            if graph.integration and self.is_stale:
                warn(f"The {graph} no longer matches {representation}. It is used all the same; build it again.")
        elif graph is not None and graph.integration:
            warn(f"{searching} That drops what {graph.integration} did. To keep it, run it again on these cells.")
        elif graph is not None and graph.is_precomputed:
            warn(f"{searching} That drops the distances that the graph was given. To keep them, build it again.")
        elif self.is_stale:
            warn(f"{searching} Run `sc.pp.neighbors` again, since other tools still read the old graph.")
        else:
            _scanpy.info(f"    {searching}")


def find_source(adata: AnnData, request: Request, workers: Workers, most_neighbors: float = 0) -> Source:
    """Choose the representation, and then judge the graph if it claims to describe that representation."""
    request = replace(request, n_pcs=None if request.n_pcs is None else as_integer("n_pcs", request.n_pcs, 0))
    graph = StoredGraph.find(adata, request.neighbors_key)
    if graph is None:
        return Source(choose_representation(adata, request.use_rep, request.n_pcs), None)
    candidates = _candidates(adata, request, graph)
    if not candidates:
        wanted = choose_representation(adata, request.use_rep, request.n_pcs)
        if request.use_rep is not None:
            return Source(wanted, graph, obstacle=f"The {graph} was not built on {wanted.name}")
        return Source(wanted, graph, obstacle=f"The {graph} was built on columns that are gone", is_stale=True)
    most = max(most_neighbors, NEIGHBORS_PER_PERPLEXITY * MAX_DEFAULT_PERPLEXITY)
    source = _judge(candidates, graph, graph.edges(int(most), workers))
    return _with_requested_columns(adata, request, source)


def _candidates(adata: AnnData, request: Request, graph: StoredGraph) -> list[Representation]:
    """Return the representations that both the request and the graph allow, the likeliest first."""
    if graph.integration == "WNN":  # no one representation built it, so any may serve the global term
        return [wnn_representation(adata, graph, request.use_rep, request.n_pcs)]
    if request.use_rep is not None and graph.is_precomputed:
        return [choose_representation(adata, request.use_rep, request.n_pcs)]
    candidates = possible_origins(adata, graph)
    if request.use_rep is not None:
        wanted = representation_key(adata, request.use_rep, request.n_pcs)
        return [candidate for candidate in candidates if candidate.key == wanted]
    if candidates or graph.use_rep is not None or representation_key(adata, None, request.n_pcs) is not None:
        return candidates
    new = choose_representation(adata, None, request.n_pcs)  # a new PCA, which may be the one that was deleted
    return [replace(new, n_columns=min(graph.n_pcs or new.n_columns, new.n_columns))]


def _judge(candidates: list[Representation], graph: StoredGraph, edges: Edges) -> Source:
    """Keep the edges if they are still the distances between these cells, and enough of them are left."""
    origin = find_origin(graph, edges, candidates)
    representation = candidates[0] if origin is None else origin.representation
    if origin is not None:
        graph = replace(graph, metric=origin.metric, is_precomputed=False)  # a search can stand in for it after all
    if graph.integration != "WNN":
        representation = representation.measured_by(_GLOBAL_METRICS.get(graph.metric, "euclidean"))
    source = Source(representation, graph, edges, is_stale=origin is None and not graph.is_precomputed)
    if source.is_stale and not graph.integration:
        obstacle = f"The {graph} is stale, as its edge lengths are not the distances between these cells"
        return source.without_graph(obstacle, is_stale=True)
    if (lost := lost_share(graph, edges)) is not None:
        return source.without_graph(f"The {graph} has lost {lost:.0%} of its edges, leaving cells with few or none")
    return source


def _with_requested_columns(adata: AnnData, request: Request, source: Source) -> Source:
    """Honour `n_pcs`. This comes last, since only its edges may tell how many columns a graph was built on."""
    graph, built_on = source.graph, source.representation
    if request.n_pcs is None or built_on.new_pca is not None or (graph and graph.integration == "WNN"):
        return source
    wanted = choose_representation(adata, built_on.key if request.n_pcs else request.use_rep, request.n_pcs)
    if (wanted.key, wanted.n_columns) == (built_on.key, built_on.n_columns):
        return source
    if graph and graph.is_precomputed:
        return replace(source, representation=wanted)
    return Source(wanted.measured_by(built_on.metric), graph, obstacle=f"The {graph} was built on other columns")
