"""The neighbours that a fit takes from the stored graph, if that can serve."""

import numpy as np

from ... import _scanpy
from ..._errors import warn
from ..._fast.distances import squared_distances_to
from ..._fast.sampling import sample_cells, stream
from ..._method.inputs.neighbors import WIDE_NEIGHBORS, Neighbors, default_count, default_perplexity
from ..._method.settings import Settings
from .graph import Edges, StoredGraph
from .source import Source

_SAMPLED_CELLS = 100
_NARROWEST = 5  # widening finds about 90% of the 30 nearest from 5 neighbours, 40% to 75% from 2, and 15% from 1


def stored_neighbors(
    source: Source, points: np.ndarray, settings: Settings, *, has_global_term: bool
) -> tuple[tuple[Neighbors, int] | None, Source]:
    """Return the graph's neighbours and the number to widen them to, or None if they must be searched for."""
    neighbors = None
    if source.edges is not None and settings.perplexity is not None and settings.method == "exact":
        source = source.without_graph("method='exact' calibrates a perplexity on all pairs")
    elif source.graph is not None and source.edges is not None:
        neighbors, source = _from_graph(source, source.graph, source.edges, points, settings)
    source.announce()
    if has_global_term:
        _warn_of_partial_integration(source, settings)
    return neighbors, source


def _from_graph(
    source: Source, graph: StoredGraph, edges: Edges, points: np.ndarray, settings: Settings
) -> tuple[tuple[Neighbors, int] | None, Source]:
    is_ordinary, width = not (graph.integration or graph.is_precomputed), edges.indices.shape[1]
    stored = edges.indices, graph.squared(edges.lengths)
    can_widen = is_ordinary and _are_straight_lines(*stored, points)
    wanted = min(_wanted(width, len(points), settings), len(points) - 1)
    count = wanted if can_widen else min(wanted, width)
    if (settings.perplexity or 0) > (count - 1 if settings.n_neighbors else count / 2):
        return None, source.without_graph(f"The {graph} serves a perplexity of at most {count / 2:g}")
    narrow = f"The {graph} has only {width} neighbour{'s' * (width > 1)} a cell"
    if width < wanted and width < _NARROWEST and not graph.integration:
        if can_widen:
            return None, source.without_graph(f"{narrow}, too few to widen")
        warn(f"{narrow}, so the map will fall into pieces. Build it again with about 15.")
    elif settings.n_neighbors and count < wanted:
        warn(f"{narrow}, and no more can be measured as it did, so n_neighbors={wanted} is lowered. Build a wider one.")
    elif count < width:
        _scanpy.info(f"    taking the nearest {count} of the graph's neighbours")
    perplexity = settings.perplexity or default_perplexity(count, settings)
    # An integration's weights still favour a cell's own batch. With their roots, batches mix about as in UMAP.
    weights = graph.weights().sqrt() if _brings_its_weights(graph, settings) else None
    indices, squared = (np.ascontiguousarray(side[:, :count]) for side in stored)
    return (Neighbors(indices, squared, perplexity, weights), count), source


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
    is_free_to_choose = not settings.is_published and settings.perplexity is None and settings.n_neighbors is None
    has_only_weights = graph.distances is None and (graph.is_precomputed or graph.integration is not None)
    return is_free_to_choose and graph.connectivities is not None and (graph.integration == "bbknn" or has_only_weights)


def _wanted(width: int, n_cells: int, settings: Settings) -> int:
    """Return how many neighbours to take, given a graph of this width."""
    serves_as_it_is = settings.is_published if settings.perplexity is None else settings.perplexity <= width / 2
    usual = WIDE_NEIGHBORS if settings.perplexity and not settings.is_published else default_count(n_cells, settings)
    return settings.n_neighbors or (width if serves_as_it_is else usual)


def _are_straight_lines(indices: np.ndarray, squared: np.ndarray, points: np.ndarray) -> bool:
    """True if the stored lengths are those of `points`, so that new edges can be measured alike."""
    cells = sample_cells(len(points), _SAMPLED_CELLS, stream(0, "edges"))
    measured = squared_distances_to(points[cells].astype(np.float64), points, indices[cells])
    apart = (squared[cells] > 0) & (squared[cells] < np.inf) & (measured > 0)
    if not apart.any():
        return False
    low, high = np.quantile(squared[cells][apart] / measured[apart], [0.1, 0.9])
    return bool(high < 1.05 * low)
