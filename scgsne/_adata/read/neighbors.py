"""The neighbours that a fit takes: those of the stored graph, or those of a search."""

import numpy as np
from scipy import sparse

from ..._checks import in_memory
from ..._core.distances import squared_distances_to
from ..._core.neighbors.finding import Neighbors, default_count, default_perplexity, find_neighbors
from ..._core.neighbors.search import widened
from ..._core.runtime.workers import Workers
from ..._core.sampling import sample_cells, stream
from ..._core.settings import Settings
from ..._errors import InputError, warn
from .graph import StoredGraph
from .source import Source

_SAMPLED_CELLS = 100


def choose_neighbors(
    source: Source, points: np.ndarray, settings: Settings, workers: Workers, *, has_global_term: bool
) -> tuple[Neighbors, Source]:
    """Take the stored graph's where it can serve, and else search for them."""
    neighbors = None
    if source.edges is not None and settings.perplexity is not None and settings.method == "exact":
        source = source.without_graph("method='exact' calibrates a perplexity on all pairs")
    elif (graph := source.graph) is not None and source.edges is not None:
        stored = source.edges.indices, graph.squared(source.edges.lengths)
        can_widen = not graph.integration and _are_straight_lines(*stored, points)
        count = _count(stored[0].shape[1], len(points), settings, can_widen=can_widen)
        if (settings.perplexity or 0) > (count - 1 if settings.n_neighbors else count / 2):
            source = source.without_graph(f"The {source.graph} serves a perplexity of at most {count / 2:g}")
        else:
            indices, squared = widened(points, stored, count, workers) if count > stored[0].shape[1] else stored
            perplexity = settings.perplexity or default_perplexity(count)
            weights = _weights_of(graph) if _brings_its_weights(graph, settings) else None
            neighbors = Neighbors(indices[:, :count], np.ascontiguousarray(squared[:, :count]), perplexity, weights)
    source.announce()
    if has_global_term:
        _warn_of_partial_integration(source, settings)
    return neighbors or find_neighbors(points, settings, workers), source


def _warn_of_partial_integration(source: Source, settings: Settings) -> None:
    """Only denoising along the graph carries its correction into the long distances."""
    graph = source.graph
    if graph is None or source.edges is None or not graph.integration or settings.denoise:
        return
    warn(
        f"Only the local term follows the {graph}. The global term measures {source.representation.name}, "
        + ("which brings batch differences back. " if graph.integration == "bbknn" else "one modality. ")
        + "Use an integrated representation, or lower `lam`."
    )


def _brings_its_weights(graph: StoredGraph, settings: Settings) -> bool:
    """bbknn's edges between batches are long, and calibrating on their lengths would undo the correction."""
    is_free_to_choose = (
        settings.defaults.takes_graph_weights and settings.perplexity is None and settings.n_neighbors is None
    )
    return graph.integration == "bbknn" and graph.connectivities is not None and is_free_to_choose


def _weights_of(graph: StoredGraph) -> sparse.csr_array:
    weights = sparse.csr_array(in_memory(graph.connectivities), dtype=np.float32, copy=True)
    if not (np.isfinite(weights.data).all() and weights.min() >= 0 < weights.max()):
        raise InputError(f"The connectivities of the {graph} must be finite and positive. Build it again.")
    # The weights still favour a cell's own batch. With their roots, batches mix about as much as in UMAP.
    return (weights - sparse.diags_array(weights.diagonal())).sqrt()


def _count(width: int, n_cells: int, settings: Settings, *, can_widen: bool) -> int:
    """Return how many neighbours to take from a graph of this width."""
    serves_as_it_is = (
        not settings.defaults.widens_graph if settings.perplexity is None else settings.perplexity <= width / 2
    )
    wanted = settings.n_neighbors or (width if serves_as_it_is else default_count(n_cells, settings))
    return min(wanted, n_cells - 1 if can_widen else width)


def _are_straight_lines(indices: np.ndarray, squared: np.ndarray, points: np.ndarray) -> bool:
    """True if the stored lengths are those of `points`, so that new edges can be measured alike."""
    cells = sample_cells(len(points), _SAMPLED_CELLS, stream(0, "edges"))
    measured = squared_distances_to(points[cells].astype(np.float64), points, indices[cells])
    apart = (squared[cells] > 0) & (squared[cells] < np.inf) & (measured > 0)
    if not apart.any():
        return False
    low, high = np.quantile(squared[cells][apart] / measured[apart], [0.1, 0.9])
    return bool(high < 1.05 * low)
