"""The neighbour graph that `sc.pp.neighbors`, or a tool like it, stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..._checks import in_memory
from ..._errors import InputError, missing_key
from ..._fast.distances import ANGULAR_METRICS
from ..._fast.runtime.workers import Workers, blocks
from ..._fast.sampling import sample_cells, stream
from ..accessors import plain_key
from ..store.records import params_of
from .catalog import LAYER_PREFIX

_METRIC_NAMES = {"l2": "euclidean", "l1": "cityblock", "manhattan": "cityblock", "taxicab": "cityblock"}
_SQUARED_METRICS = (*ANGULAR_METRICS, "sqeuclidean")  # 1 − cos is half a squared chord
_BBKNN_PARAMS = {"bbknn", "neighbors_within_batch", "trim"}  # the marks of the bbknn package, scanpy and rapids
_SAMPLED_ROWS = 1000
_OBSP_PREFIX = "obsp."


@dataclass(frozen=True)
class Edges:
    """A row a cell: its nearest first, without itself, and ending in infinite lengths if it is short."""

    indices: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class StoredGraph:
    key: str
    distances: Any  # as stored, or None
    connectivities: Any
    use_rep: str | None
    n_pcs: int | None
    n_neighbors: int | None  # as scanpy counts them, the cell included
    metric: str  # as SciPy names it, where it has it
    is_precomputed: bool  # from `distances=` or the like: no matrix here need reproduce it
    modality_reps: Mapping[str, tuple[str | None, int | None]]  # `use_rep` and `n_pcs` of each modality of WNN
    integration: str | None  # "bbknn" or "WNN": a search of our own could not stand in for it

    @classmethod
    def find(cls, adata: AnnData, neighbors_key: str | None) -> Self | None:
        """Return None where there is no graph, unless the user named one."""
        key, record = _find_record(adata, neighbors_key)
        distances_key, connectivities_key = _matrix_keys(key, record)
        params = params_of(record)
        if distances_key not in adata.obsp and connectivities_key not in adata.obsp:
            if neighbors_key is not None:
                raise missing_key(connectivities_key, "`adata.obsp`", adata.obsp)
            if _text(_scalar(params.get("use_rep"))) not in adata.obsm:  # else the record says where the cells are
                return None
        joins_modalities = any(isinstance(params.get(name), Mapping) for name in ("use_rep", "n_pcs"))
        use_rep, n_pcs, n_neighbors, metric, layer = (
            _scalar(params.get(name)) for name in ("use_rep", "n_pcs", "n_neighbors", "metric", "layer")
        )
        # squidpy's graphs, and others under a key of their own, do not claim to be of the usual representation.
        is_foreign = "coord_type" in params or "spatial" in key or (key != "neighbors" and "metric" not in params)
        is_precomputed = metric == "precomputed" or params.get("metric", "") is None or (is_foreign and not use_rep)
        metric = "euclidean" if metric is None or is_precomputed else metric if isinstance(metric, str) else "custom"
        return cls(
            key=str(key),
            distances=adata.obsp.get(distances_key),
            connectivities=adata.obsp.get(connectivities_key),
            use_rep=LAYER_PREFIX + layer if isinstance(layer, str) else _text(use_rep),
            n_pcs=_count(n_pcs, 0),
            n_neighbors=_count(n_neighbors, 2),
            metric=_METRIC_NAMES.get(metric, metric),
            is_precomputed=is_precomputed,
            modality_reps=_modality_reps(params),
            integration="WNN" if joins_modalities else "bbknn" if _BBKNN_PARAMS & params.keys() else None,
        )

    def __str__(self) -> str:
        place = self.key if self.key.startswith(_OBSP_PREFIX) else f"uns[{self.key!r}]"
        return f"{self.integration or 'neighbour'} graph `{place}`"

    def weights(self) -> sparse.csr_array:
        """Return the connectivities between different cells."""
        weights = sparse.csr_array(in_memory(self.connectivities), dtype=np.float32, copy=True)
        if not (np.isfinite(weights.data).all() and weights.min() >= 0 < weights.max()):
            raise InputError(f"The connectivities of the {self} must be finite and positive. Build it again.")
        return weights - sparse.diags_array(weights.diagonal())

    def squared(self, lengths: np.ndarray) -> np.ndarray:
        """Return squared distances, in a unit that float32 holds."""
        positive = lengths[sample_cells(len(lengths), _SAMPLED_ROWS, stream(0, "graph rows"))]
        positive = positive[(positive > 0) & (positive < np.inf)]
        relative = lengths / 2.0 ** np.round(np.log2(np.median(positive))) if positive.size else lengths
        relative = np.minimum(relative, 1e15, where=relative < np.inf, out=relative.copy()).astype(np.float32)
        return relative if self.metric in _SQUARED_METRICS else relative**2

    def edges(self, most: int, workers: Workers) -> Edges:
        """Bring any layout to one form, as wide as the graph was meant to be and no wider than `most`.

        Without distances, the lengths are those for which a Gaussian would give the connectivities.
        """
        stored = self.weights() if self.distances is None else in_memory(self.distances)
        matrix, n_cells = sparse.csr_array(stored), stored.shape[0]
        meant = None if self.n_neighbors is None else self.n_neighbors - 1
        counts = np.diff(matrix.indptr) - _holds_itself(matrix)
        width = max(1, int(np.median(counts)))
        if self.distances is None:
            matrix.data = np.sqrt(1 + np.log(matrix.max() or 1) - np.log(matrix.data))
        elif not sparse.issparse(stored):  # knn=False keeps all pairs
            width = meant or width
        elif not (self.is_precomputed and counts.min() == counts.max()):  # else `n_neighbors` did not build it
            width = max(width, meant or 1)
        width = min(width, most, n_cells - 1)
        kind = np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64
        edges = Edges(np.zeros((n_cells, width), np.int32), np.full((n_cells, width), np.inf, kind))
        lots = stream(0, "tied edges").integers(2**64, size=(2, n_cells), dtype=np.uint64) | np.uint64(1)
        workers.map(lambda rows: _fill_rows(matrix[rows], rows, lots, edges), blocks(n_cells))
        return edges


def graph_keys(uns: Mapping[str, Any]) -> list[str]:
    records = {name: record for name, record in uns.items() if isinstance(record, Mapping)}
    marks = {"distances_key", "connectivities_key"}
    return [name for name, record in records.items() if name == "neighbors" or marks & record.keys()]


def _find_record(adata: AnnData, neighbors_key: Any) -> tuple[str, Mapping[str, Any]]:
    """A graph is named by its record or, as scanpy's `use` does, by one of its matrices, which need have no record."""
    key = "neighbors" if neighbors_key is None else plain_key(neighbors_key, "uns", adata.uns)
    if isinstance(key, str) and key.startswith(_OBSP_PREFIX) and key not in adata.uns:
        name = key.removeprefix(_OBSP_PREFIX)
        for described in graph_keys(adata.uns):
            if name in _matrix_keys(described, adata.uns[described]):
                return described, adata.uns[described]
        if name not in adata.obsp:
            raise missing_key(name, "`adata.obsp`", adata.obsp)
        if name.endswith("distances"):
            return key, {"distances_key": name, "params": {"metric": "precomputed"}}
        return key, {"connectivities_key": name}
    record = adata.uns.get(key) if isinstance(key, str) else None
    if neighbors_key is not None and not isinstance(record, Mapping):
        raise missing_key(key, "`adata.uns` as a neighbour graph", graph_keys(adata.uns))
    return key, record if isinstance(record, Mapping) else {}


def _matrix_keys(key: str, record: Mapping[str, Any]) -> list[str]:
    return [
        _scalar(record.get(f"{name}_key")) or (name if key == "neighbors" else f"{key}_{name}")
        for name in ("distances", "connectivities")
    ]


def _scalar(value: Any) -> Any:
    """Files hold some scalars as arrays of one element. A value for each modality counts as none."""
    if isinstance(value, np.ndarray | np.generic | list):
        value = np.asarray(value).item() if np.size(value) == 1 else None
    return None if isinstance(value, Mapping) else value


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any, least: int) -> int | None:
    return int(value) if isinstance(value, int | float) and value >= least else None


def _modality_reps(params: Mapping[str, Any]) -> dict[str, tuple[str | None, int | None]]:
    """muon writes −1 for an option that was not given."""
    keys, widths = (value if isinstance(value := params.get(name), Mapping) else {} for name in ("use_rep", "n_pcs"))
    return {name: (_text(_scalar(key)), _count(_scalar(widths.get(name)), 0)) for name, key in keys.items()}


def _holds_itself(matrix: sparse.csr_array) -> np.ndarray:
    return sparse.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape).diagonal()


def _fill_rows(block: sparse.csr_array, rows: slice, lots: np.ndarray, edges: Edges) -> None:
    """Ties go by lot: the product of two random numbers, which wraps around, orders each row in its own way."""
    counts = np.diff(block.indptr)
    filled = np.arange(counts.max()) < counts[:, None]
    indices, lengths = np.zeros(filled.shape, np.int32), np.full(filled.shape, np.inf)
    indices[filled], lengths[filled] = block.indices, block.data
    lengths[(indices == np.arange(rows.start, rows.stop)[:, None]) | np.isnan(lengths)] = np.inf
    nearest = np.lexsort((lots[0, indices] * lots[1, rows, None], lengths))[:, : edges.indices.shape[1]]
    edges.indices[rows, : nearest.shape[1]] = np.take_along_axis(indices, nearest, axis=1)
    edges.lengths[rows, : nearest.shape[1]] = np.take_along_axis(lengths, nearest, axis=1).clip(0)
