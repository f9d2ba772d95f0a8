"""All that a check reads: the maps, the data to judge them by, the cells to use, and their groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks import MIN_CELLS, in_memory, require_cells, require_variation
from ..._errors import InputError, missing_key, warn
from ..._fast.runtime.workers import Workers
from ..accessors import plain_key
from ..store.records import as_key, new_record, params_of
from .catalog import LAYER_PREFIX, Catalog, Representation
from .graph import StoredGraph, graph_keys
from .results import changes_since_fit, describe_inputs
from .source import Request, Source, find_source, possible_origins

_FROM_THE_GRAPH = ("umap", "draw_graph")


@dataclass(frozen=True)
class Comparison:
    source: Source
    rows: np.ndarray | None  # those of the mask
    data: np.ndarray
    maps: dict[str, np.ndarray]
    inputs: dict[str, Any]

    @classmethod
    def read(
        cls,
        adata: AnnData,
        bases: Mapping[str, Representation],
        request: Request,
        rows: np.ndarray | None,
        workers: Workers,
        least_cells: int = MIN_CELLS,
    ) -> Self:
        n_cells, owner = (adata.n_obs, "the AnnData") if rows is None else (len(rows), "the mask")
        require_cells(n_cells, owner, least_cells)
        maps = {name: basis.values(rows) for name, basis in bases.items()}
        source = read_original(adata, {name: basis.key for name, basis in bases.items()}, request, workers)
        original = source.representation
        data = original.read(rows)
        require_variation(data, original.name)
        if rows is not None:
            source = source.without_graph("The masked cells need a graph of their own")
        return cls(source, rows, data, maps, describe_inputs(adata.n_obs, [original, *bases.values()], rows))

    def for_all_cells(self, values: np.ndarray, outside: float = np.nan) -> np.ndarray:
        """Spread values of the masked cells over all cells."""
        if self.rows is None:
            return values
        spread = np.full(self.inputs["n_obs"], outside, values.dtype)
        spread[self.rows] = values
        return spread

    def record(self, kind: str, params: Mapping[str, Any], **entries: Any) -> dict[str, Any]:
        return new_record(kind, {**self.source.representation.params, **params}, **entries, inputs=self.inputs)


def named_maps(catalog: Catalog, bases: str | Iterable[str] | None) -> dict[str, str]:
    """Return the key in `obsm` of each name, by default of every map."""
    if bases is None:
        return catalog.map_keys()
    names = bases if isinstance(bases, Iterable) and not isinstance(bases, str) else [bases]
    return {as_key("bases", plain_key(name, "obsm", catalog.obsm)): catalog.obsm_key(name) for name in names}


def masked_rows(obs: pd.DataFrame, mask_obs: Any) -> np.ndarray | None:
    if mask_obs is None:
        return None
    if isinstance(mask_obs := plain_key(mask_obs, "obs", obs.columns), str):
        if mask_obs not in obs:
            raise missing_key(mask_obs, "`adata.obs`", obs.columns)
        mask_obs = obs[mask_obs]
    mask = np.asarray(mask_obs)
    if mask.dtype != bool or mask.shape != (obs.shape[0],):
        raise InputError(
            f"`mask_obs` must be True or False for each of the {obs.shape[0]} cells, or name such a column."
        )
    return np.flatnonzero(mask)


def read_groups(obs: pd.DataFrame, groupby: object, rows: np.ndarray | None, most: int) -> pd.Categorical:
    """Return labels as text, in the column's own order, without unused ones. A missing label stays missing."""
    if not isinstance(groupby, str) or groupby not in obs:
        raise missing_key(groupby, "`adata.obs`", obs.columns)
    labels = pd.Categorical(in_memory(obs)[groupby])
    labels = (labels if rows is None else labels[rows]).remove_unused_categories()
    if not 0 < len(labels.categories) <= most:
        raise InputError(
            f"`obs[{groupby!r}]` has {len(labels.categories):,} different values among these cells, and from 1 to "
            f"{most:,} groups can be checked. Name a column of clusters or cell types, or leave `groupby` out."
        )
    renumbered, names = pd.factorize(np.array([str(name) for name in labels.categories], object))  # 1 and "1" merge
    return pd.Categorical.from_codes(np.where(labels.codes < 0, -1, renumbered[labels.codes]), names)


def read_original(adata: AnnData, keys: Mapping[str, str], request: Request, workers: Workers) -> Source:
    """Return the data: as requested, else what a g-SNE map was made from, else what the graph was built on.

    `keys` gives the key in `obsm` of each map's name. A map that was made from other data draws a warning.
    """
    catalog, recorded = Catalog.of(adata), None
    records = [catalog.records.get(key, {}) for key in (*keys.values(), "X_gsne")]
    if request == Request() and (params := next(map(params_of, filter(_is_ours, records)), None)):
        recorded, graph_key = catalog.recorded(params), params.get("neighbors_key")
        n_pcs = None if recorded.key == "X" else recorded.n_columns
        request = Request(recorded.key, n_pcs, graph_key if graph_key in adata.uns else None)
    graph = StoredGraph.find(adata, request.neighbors_key)
    source = find_source(catalog, graph, request, workers)
    if recorded is not None and source.representation.params != recorded.params:
        source = Source(recorded, None)
    original, only_graph = source.representation, graph if graph_keys(adata.uns) == ["neighbors"] else None
    for name, key in keys.items():
        if change := changes_since_fit(catalog, key):
            warn(
                f"Since the map {name!r} was made, {change}. It is judged against the data as they are now. "
                "Make the map again, or use `mask_obs` to judge a part of it."
            )
        origin, n_columns = _origin(catalog, only_graph, key)
        if origin is not None and (origin != original.key or n_columns not in (None, original.n_columns)):
            made_from = repr(origin) + (f" ({n_columns} columns)" if n_columns else "")
            warn(
                f"{name!r} was made from {made_from} but is compared with {original}, which is unfair to it. "
                "Make the maps from one representation, or choose the data with `use_rep` and `n_pcs`."
            )
    return source


def _origin(catalog: Catalog, graph: StoredGraph | None, key: str) -> tuple[str | None, int | None]:
    """Return what a map is known to come from, and how many columns of it."""
    params = params_of(record := catalog.records[key])
    if _is_ours(record):
        return str(params["use_rep"]), int(params["n_pcs"])
    if "perplexity" in params:  # sc.tl.tsne, which does not record `n_pcs`
        named = LAYER_PREFIX + params["layer"] if "layer" in params else params.get("use_rep")
        return named or catalog.key_for(None, None), None
    if not key.removeprefix("X_").startswith(_FROM_THE_GRAPH) or graph is None or graph.is_precomputed:
        return None, None
    if graph.integration == "WNN" or len(origins := possible_origins(catalog, graph)) != 1:
        return graph.use_rep, None
    return origins[0].key, origins[0].n_columns if graph.n_pcs else None


def _is_ours(record: Mapping[str, Any]) -> bool:
    return "scgsne_version" in record and "use_rep" in params_of(record)
