"""An earlier map that holds some of the cells in place: finding it, and matching its cells to these."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from ..._checks import as_points, in_memory
from ..._errors import InputError
from ..._fast.sampling import sample_cells, stream
from ..._method.terms.anchor import centre_and_radius
from .. import is_mudata
from ..accessors import plain_key
from ..reference.genes import listed
from ..store.records import kind_of
from .catalog import Catalog
from .cells import Cells

_FEWEST_HELD = 10
_SAMPLED_CELLS, _COMPARED_NEIGHBORS = 1000, 5
_LEAST_EVIDENCE = 3.0  # in standard errors, that neighbours in the data are closer on the old map than any two cells


@dataclass(frozen=True)
class OldMap:
    positions: np.ndarray  # a row for each cell that is to be mapped, with NaN for a new one
    radius: float  # the root mean square distance of all the old map's cells from their mean

    @classmethod
    def read(cls, anchor: Any, catalog: Catalog, names: pd.Index, key: str, n_components: int) -> Self:
        """In an AnnData, the map under `key` is preferred to its other g-SNE maps."""
        if isinstance(anchor := plain_key(anchor, "obsm", catalog.obsm), str):
            table, old_names = catalog.obsm[catalog.obsm_key(anchor)], None
        elif isinstance(anchor, pd.DataFrame):
            table, old_names = anchor, anchor.index
        elif isinstance(anchor, AnnData) or is_mudata(anchor):
            table, old_names = _own_map(Catalog.of(anchor), key), anchor.obs_names
        else:
            raise InputError(
                "`anchor` must be an AnnData with a g-SNE map, a DataFrame of coordinates indexed by cell name, or a "
                f"key of `obsm`, not {type(anchor).__name__}."
            )
        if (width := table.shape[1:]) != (n_components,):
            fix = f"Pass n_components={width[0]}." if width in ((2,), (3,)) else "Pass only a map's 2 or 3 coordinates."
            raise InputError(f"The anchor has shape {table.shape}, and the map has {n_components} axes. {fix}")
        whole = _with_missing_rows(pd.DataFrame(in_memory(table)))
        positions = whole if old_names is None else _matched(whole, old_names, names)
        _require_held(positions, "cells")
        return cls(positions, centre_and_radius(whole)[1])

    def holding(self, cells: Cells, *, is_free: bool) -> Cells:
        """Return the cells with their anchors, on which they begin unless they are free."""
        anchors = self.positions if cells.landmarks is None else self.positions[cells.landmarks]
        _require_held(anchors, "landmarks")
        _require_same_cells(anchors, cells.points)
        if not is_free and cells.start.name != "pca":
            raise InputError("An anchored map begins on the old one. Leave `init_pos` out, or pass anchor_weight=0.")
        return replace(
            cells, start=replace(cells.start, name=cells.start.name if is_free else "anchor", anchors=anchors)
        )


def _require_held(positions: np.ndarray, kind: str) -> None:
    held = positions[~np.isnan(positions[:, 0])]
    if len(held) < _FEWEST_HELD:
        raise InputError(
            f"The anchor has a place for {len(held)} of the {kind}, and at least {_FEWEST_HELD} are needed to hold a "
            "map. Use an anchor that shares more of them."
        )
    if not np.ptp(held, axis=0).any():
        raise InputError("The anchor puts all its cells at one point. Pass a map of them.")


def _require_same_cells(positions: np.ndarray, points: np.ndarray) -> None:
    """Refuse an anchor that knows nothing of who lies beside whom in the data."""
    held = np.flatnonzero(~np.isnan(positions[:, 0]))
    held = held[sample_cells(len(held), _SAMPLED_CELLS, stream(0, "anchor"))]
    count = min(_COMPARED_NEIGHBORS, len(held) // 5)
    in_data = squareform(pdist(points[held]))
    np.fill_diagonal(in_data, np.inf)
    nearest = np.argpartition(in_data, count, axis=1)[:, :count]
    on_map = (rankdata(squareform(pdist(positions[held])), axis=1) - 1.5) / (len(held) - 1)
    # Between unrelated cells a rank is uniform. Pairs can count twice, so half as many are taken to be independent.
    evidence = (0.5 - np.take_along_axis(on_map, nearest, axis=1).mean()) * (12 * nearest.size / 2) ** 0.5
    if evidence < min(_LEAST_EVIDENCE, 0.25 * (6 * nearest.size) ** 0.5):
        raise InputError(
            "The cells that the anchor shares with the data seem to be other cells: neighbours in the data lie no "
            "closer on the old map than any two cells do. Barcodes recur between samples, so put the sample's name "
            "into `obs_names` on both sides, as `anndata.concat(..., index_unique='-')` does."
        )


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


def _matched(positions: np.ndarray, old_names: Any, names: Any) -> np.ndarray:
    old_names, names = (pd.Index(np.asarray(side, object)).astype(str) for side in (old_names, names))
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
