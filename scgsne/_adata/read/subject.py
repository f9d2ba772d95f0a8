"""All that a report reads: the maps, the data, the colours, and the stored checks that still hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks import in_memory, require_variation
from ..._errors import InputError
from ..._evaluation.check import MAX_GROUPS, MapCheck
from ..._evaluation.genes import Expression
from ..._fast.runtime.workers import Workers
from ..._version import __version__
from ..accessors import plain_key
from ..store.records import kind_of, params_of, require_known_format
from .catalog import Catalog, Representation
from .colors import Coloring, GeneSource, color_names, read_coloring
from .graph import StoredGraph, graph_keys
from .harmless import are_anonymous, usual_groups, usual_maps, vouched_maps
from .maps import Comparison, named_maps, read_groups
from .selection import expression_reader, read_samples
from .source import Request

MAX_MAPS = 6


@dataclass(frozen=True)
class StoredCheck:
    """A record that describes this data and these maps as they are, with its columns of `obs`."""

    record: Mapping[str, Any]
    columns: dict[str, np.ndarray]
    names: dict[str, str]  # what the record calls each map, by its key


@dataclass(frozen=True)
class Subject:
    """Maps go by their keys in `obsm`."""

    cell_names: list[str] | None  # None where they are withheld
    representation: Representation
    data: np.ndarray
    maps: dict[str, np.ndarray]
    records: dict[str, Mapping[str, Any]]  # of the tools that made the maps
    integrations: dict[str, str | None]  # of the stored graph that each g-SNE map was made on, such as bbknn
    graph_width: int | None  # `n_neighbors` of the stored graph, if there is only one
    left_out: list[str]  # maps that were not asked for by name, and are not shown
    groupby: str | None
    groups: pd.Categorical | None
    colorings: dict[str, Coloring]  # with `groupby`
    sample_key: str | None
    samples: pd.Categorical | None
    expression: Expression | None  # only if genes were asked for
    checks: dict[str, MapCheck]
    loops: StoredCheck | None
    topology: StoredCheck | None

    @classmethod
    def read(
        cls,
        adata: AnnData,
        request: Request,
        workers: Workers,
        *,
        bases: str | Iterable[str] | None,
        groupby: str | None,
        color: Any,
        source: GeneSource,
        sample_key: str | None,
        genes: bool,
        cell_names: bool | None,
    ) -> Self:
        catalog = Catalog.of(adata)
        keys, left_out = usual_maps(catalog) if bases is None else (named_maps(catalog, bases), [])
        maps = _flat_maps(catalog, keys.values() if keys or bases is not None else vouched_maps(catalog).values())
        obs = in_memory(adata.obs)
        groupby = usual_groups(obs, adata.uns) if groupby is None else plain_key(groupby, "obs", obs.columns)
        groups = None if groupby is None else read_groups(obs, groupby, None, MAX_GROUPS)
        names = [name for name in (groupby, *color_names(color, obs.columns)) if name is not None]
        colorings = {name: read_coloring(adata, name, source) for name in names}
        for name, coloring in colorings.items():
            if coloring.is_categorical and (count := pd.Series(coloring.values).nunique()) > MAX_GROUPS:
                raise InputError(f"{name!r} has {count:,} categories, and a report colours by at most {MAX_GROUPS:,}.")
        sample_key = plain_key(sample_key, "obs", obs.columns)
        samples = None if sample_key is None else read_samples(obs, sample_key)
        expression = expression_reader(adata, source) if genes else None
        if genes and expression is None:
            raise InputError("genes=True needs expression, and there is no `X`. Name a `layer`, or leave `genes` out.")

        given = Comparison.read(adata, maps, request, None, workers)
        for key, embedding in given.maps.items():
            require_variation(embedding, maps[key].name)
        stored = _Stored(adata.uns, obs, catalog, given)
        groups = stored.clusters() if groups is None else groups
        cells = [str(name) for name in adata.obs_names]
        return cls(
            cell_names=cells if (are_anonymous(cells) if cell_names is None else cell_names) else None,
            representation=given.source.representation,
            data=given.data,
            maps=given.maps,
            records={key: catalog.records[key] for key in maps},
            integrations={key: _integration(adata, catalog.records[key]) for key in maps},
            graph_width=_graph_width(adata),
            left_out=left_out,
            groupby=groupby,
            groups=groups,
            colorings=colorings,
            sample_key=sample_key,
            samples=samples,
            expression=expression,
            checks={key: check for key in maps if groups is not None and (check := stored.check(key, groups))},
            loops=stored.loops(),
            topology=stored.topology(),
        )


def _flat_maps(catalog: Catalog, keys: Iterable[str]) -> dict[str, Representation]:
    maps = {key: catalog.map(key, to_draw=True) for key in keys}
    if not maps:
        choices = f", such as {list(found)}" if (found := catalog.map_keys()) else ""
        raise InputError(
            f"There is no map to report on. Run `scgsne.tl.gsne`, or name entries of `obsm` in `bases`{choices}."
        )
    if len(maps) > MAX_MAPS:
        raise InputError(f"A report shows at most {MAX_MAPS} maps, and `bases` names {len(maps)}.")
    for key, basis in maps.items():
        if basis.n_columns == 3:
            raise InputError(
                f"`obsm[{key!r}]` is a 3-D map, and a report draws 2-D maps only. Make one with n_components=2, or "
                "draw this one with `scgsne.pl.gsne(adata, projection='3d')`."
            )
        if kind_of(record := catalog.records[key]) == "map":
            require_known_format(record, key)
    return maps


def _integration(adata: AnnData, record: Mapping[str, Any]) -> str | None:
    key = params_of(record).get("neighbors_key") if kind_of(record) == "map" else None
    graph = StoredGraph.find(adata, key) if key in graph_keys(adata.uns) else None
    return None if graph is None else graph.integration


def _graph_width(adata: AnnData) -> int | None:
    graph = StoredGraph.find(adata, None) if graph_keys(adata.uns) == ["neighbors"] else None
    return None if graph is None else graph.n_neighbors


class _Stored:
    """Finds checks by this release, of all cells, under any key. An earlier release may have judged otherwise."""

    def __init__(self, uns: Mapping[str, Any], obs: pd.DataFrame, catalog: Catalog, given: Comparison) -> None:
        self._obs, self._catalog, self._keys = obs, catalog, list(given.maps)
        data, *maps = given.inputs["matrices"].values()
        self._inputs = dict(zip(self._keys, maps, strict=True))
        self._records = [
            record
            for record in uns.values()
            if kind_of(record) is not None
            and record["scgsne_version"] == __version__
            and "inputs" in record
            and "rows" not in record["inputs"]
            and record["inputs"]["matrices"]["0"] == data
            and record["params"]["metric"] == given.source.representation.metric
        ]

    def check(self, key: str, groups: pd.Categorical) -> MapCheck | None:
        """The groups have no fingerprint, but any other labelling has other sizes or other mean scores."""
        for record in self._of_kind("check", [key]):
            prefix, table = record["params"]["obs_prefix"], record["groups"]
            columns = self._columns({score: f"{prefix}_{score}" for score in ("local", "global")})
            if columns is None or f"{prefix}_island" not in self._obs or list(table.index) != list(groups.categories):
                continue
            names = record["islands"].index
            island = pd.Categorical.from_codes(names.get_indexer(self._obs[f"{prefix}_island"].astype(object)), names)
            now = pd.DataFrame(columns, dtype=float).groupby(groups, observed=True)
            if (
                np.array_equal(island.value_counts(), record["islands"]["n_cells"])
                and np.array_equal(now.size(), table["n_cells"])
                and np.allclose(now.mean(), table[list(columns)], 0, 1e-6)
            ):
                of_cells = {"labels": groups, "local": columns["local"], "global_": columns["global"], "island": island}
                return MapCheck(**{field.name: {**record, **of_cells}[field.name] for field in fields(MapCheck)})
        return None

    def clusters(self) -> pd.Categorical | None:
        """Return the clusters that a check made for want of groups."""
        return next((record["clusters"] for record in self._of_kind("check", []) if "clusters" in record), None)

    def loops(self) -> StoredCheck | None:
        for record in self._of_kind("loops", self._keys):
            summary = record["summary"]
            columns = self._columns({name: f"{record['params']['obs_prefix']}{name}_angle" for name in summary.index})
            names = self._names(name.removeprefix("kept_") for name in summary if name.startswith("kept_"))
            if columns is not None and names is not None:
                return StoredCheck(record, columns, names)
        return None

    def topology(self) -> StoredCheck | None:
        for record in self._of_kind("topology", self._keys):
            if (names := self._names(record["summary"].index)) is not None:
                return StoredCheck(record, {}, names)
        return None

    def _of_kind(self, kind: str, keys: list[str]) -> list[Mapping[str, Any]]:
        return [
            record
            for record in self._records
            if kind_of(record) == kind
            and all(self._inputs[key] in list(record["inputs"]["matrices"].values()) for key in keys)
        ]

    def _columns(self, names: dict[str, str]) -> dict[str, np.ndarray] | None:
        if all(column in self._obs and pd.api.types.is_float_dtype(self._obs[column]) for column in names.values()):
            return {name: self._obs[column].to_numpy(np.float64) for name, column in names.items()}
        return None

    def _names(self, names: Iterable[str]) -> dict[str, str] | None:
        by_key = {self._catalog.find_obsm(name): name for name in names}
        return {key: by_key[key] for key in self._keys} if set(self._keys) <= set(by_key) else None
