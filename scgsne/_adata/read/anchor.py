"""An earlier map that holds some of the cells in place: finding it, and matching its cells to these."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import is_float_dtype, is_integer_dtype

from ..._checks import as_points, as_table, in_memory
from ..._errors import InputError
from ..._method.terms.anchor import centre_and_radius
from .. import is_mudata
from ..accessors import plain_key
from ..reference.genes import listed
from ..store.records import kind_of
from .catalog import Catalog
from .cells import Cells
from .identity import require_same_cells

_FEWEST_HELD = 10


@dataclass(frozen=True)
class OldMap:
    positions: np.ndarray  # a row for each cell that is to be mapped, with NaN for a new one
    radius: float  # the root mean square distance of all the old map's cells from their mean
    names: pd.Index  # of the cells that are to be mapped, and empty if the old map is already in their rows
    n_cells: int  # of the old map

    @classmethod
    def read(cls, anchor: Any, catalog: Catalog, names: pd.Index, key: str, n_components: int) -> Self:
        """In an AnnData, the map under `key` is preferred to its other g-SNE maps."""
        if isinstance(anchor := plain_key(anchor, "obsm", catalog.obsm), str):
            table, old_names = catalog.obsm[catalog.obsm_key(anchor)], None
        elif isinstance(anchor, pd.DataFrame):
            table = _indexed_by_name(anchor, names)
            old_names = table.index
        elif isinstance(anchor, AnnData) or is_mudata(anchor):
            table, old_names = _own_map(Catalog.of(anchor), key), anchor.obs_names
        else:
            raise InputError(
                "`anchor` must be an AnnData with a g-SNE map, a DataFrame of coordinates indexed by cell name, or a "
                f"key of `obsm`, not {type(anchor).__name__}."
            )
        _require_axes(table := pd.DataFrame(in_memory(as_table(table, "The anchor"))), n_components)
        whole = _with_missing_rows(table)
        positions = whole if old_names is None else _matched(whole, _as_text(old_names), _as_text(names))
        _require_held(positions, "cells")
        return cls(positions, centre_and_radius(whole)[1], _as_text([] if old_names is None else names), len(whole))

    def holding(self, cells: Cells, *, is_free: bool) -> Cells:
        """Return the cells with their anchors, on which they begin unless they are free."""
        anchors = self.positions if cells.landmarks is None else self.positions[cells.landmarks]
        _require_held(anchors, "landmarks")
        require_same_cells(anchors, cells.points, self.names, self.n_cells)
        if not is_free and cells.start.name != "pca":
            raise InputError("An anchored map begins on the old one. Leave `init_pos` out, or pass anchor_weight=0.")
        return replace(
            cells, start=replace(cells.start, name=cells.start.name if is_free else "anchor", anchors=anchors)
        )


def _indexed_by_name(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """`read_csv` numbers the rows, and leaves the names in a column: one that has them, or else the first."""
    if not is_integer_dtype(table.index) or table.shape[1] < 3:
        return table
    shared = [
        0 if is_float_dtype(column) else _as_text(names).isin(_as_text(column)).sum() for _, column in table.items()
    ]
    place = int(np.argmax(shared))
    if is_float_dtype(column := table.iloc[:, place]) or column.nunique() <= len(column) / 2:
        return table
    return table.iloc[:, np.arange(table.shape[1]) != place].set_axis(pd.Index(column))


def _require_axes(table: pd.DataFrame, n_components: int) -> None:
    """Beside columns of fractions, whole numbers are clusters or counts."""
    is_axis = np.array([is_float_dtype(column) for _, column in table.infer_objects().items()], bool)
    if is_axis.sum() >= 2 and not is_axis.all():
        raise InputError(
            f"The anchor has columns that are no axes: {listed(table.columns[~is_axis])}. Pass only a map's "
            "2 or 3 coordinates, with the cells' names."
        )
    if (width := table.shape[1]) != n_components:
        fix = f", or pass n_components={width} if all are axes" if width in (2, 3) else ""
        raise InputError(
            f"The anchor has the columns {listed(table.columns)}, and the map has {n_components} axes. "
            f"Pass only a map's 2 or 3 coordinates{fix}."
        )


def _as_text(names: Any) -> pd.Index:
    return pd.Index(np.asarray(names, object)).astype(str)


def _require_held(positions: np.ndarray, kind: str) -> None:
    held = positions[~np.isnan(positions[:, 0])]
    if len(held) < _FEWEST_HELD:
        raise InputError(
            f"The anchor has a place for {len(held)} of the {kind}, and at least {_FEWEST_HELD} are needed to hold a "
            "map. Use an anchor that shares more of them."
        )
    if not np.ptp(held, axis=0).any():
        raise InputError("The anchor puts all its cells at one point. Pass a map of them.")


def _own_map(old: Catalog, key: str) -> Any:
    ours = [name for name in old.map_keys().values() if kind_of(old.records[name]) == "map"]
    if (found := old.find_obsm(key) or old.find_obsm("gsne") or (ours[0] if len(ours) == 1 else None)) is None:
        raise InputError(
            f"The anchor has {'several g-SNE maps' if ours else 'no g-SNE map'}; its maps are {list(old.map_keys())}. "
            "Choose one with `pandas.DataFrame(old.obsm[key], old.obs_names)`."
        )
    return old.obsm[found]


def _with_missing_rows(table: pd.DataFrame) -> np.ndarray:
    is_placed = table.notna().any(axis=1).to_numpy()
    positions = np.full(table.shape, np.nan)
    positions[is_placed] = as_points(table[is_placed], "The anchor", row_numbers=np.flatnonzero(is_placed))
    return positions


def _matched(positions: np.ndarray, old_names: pd.Index, names: pd.Index) -> np.ndarray:
    for owner, side in (("anchor", old_names), ("AnnData", names)):
        if not side.is_unique:
            raise InputError(
                f"Cells are matched by name, and the {owner} repeats {listed(side[side.duplicated()].unique())}. Put "
                "the sample's name into `obs_names`, in the same way on both sides."
            )
    rows = old_names.get_indexer(names)
    if (rows < 0).all():
        raise InputError(
            f"The anchor shares no cell name with the data. It has {listed(old_names, 2)}, and the data have "
            f"{listed(names, 2)}. Name the cells alike on both sides."
        )
    return np.where(rows[:, None] >= 0, positions[rows], np.nan)
