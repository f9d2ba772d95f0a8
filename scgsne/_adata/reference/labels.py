"""Columns of `obs` that new cells take from a reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from ..._checks import MAX_DENSIFIED_VALUES, in_memory
from ..._errors import InputError, missing_key, warn
from ..._looks import category_colors
from ..._reference.vote import UNLABELLED, Column
from ..accessors import plain_key
from ..read.colors import GeneSource, read_coloring
from ..store.records import SHARES, as_key

Columns = str | Iterable[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Labels:
    """The reference's labels, measurements and colours, under the names that they will have in the query."""

    columns: dict[str, pd.Categorical | np.ndarray]
    colors: dict[str, Any]

    @classmethod
    def read(cls, reference: AnnData, obs: Columns, rows: np.ndarray | None) -> Self:
        columns, colors = {}, {}
        for source, name in _name_pairs(obs):
            if name in columns:
                raise InputError(f"`obs` would write the column {name!r} twice. Give each column its own name.")
            if not isinstance(source, str) or source not in reference.obs.columns:
                raise missing_key(source, "`reference.obs`", reference.obs.columns)
            coloring = read_coloring(reference, source, GeneSource())
            values = coloring.values
            if (column := in_memory(reference.obs)[source]).dtype.kind in "iub":  # whole numbers name clusters
                values = pd.Categorical(column)
            columns[name] = values if rows is None else values[rows]
            if pd.isna(columns[name]).all():
                raise InputError(f"`reference.obs[{source!r}]` is empty for all fitted cells. Label them first.")
            if coloring.is_categorical:
                colors[f"{name}_colors"] = np.array(category_colors(coloring.stored_colors, len(values.categories)))
        return cls(columns, colors)

    @property
    def categorical(self) -> dict[str, pd.Categorical]:
        return {name: values for name, values in self.columns.items() if isinstance(values, pd.Categorical)}

    @property
    def for_voters(self) -> list[Column]:
        return [
            Column(values.codes, len(values.categories)) if isinstance(values, pd.Categorical) else Column(values)
            for values in self.columns.values()
        ]

    def replaced_in(self, query: AnnData, carried_before: Iterable[str], taken: Iterable[str]) -> dict[str, Any]:
        """Return the query's labels that these will replace. Only those of an earlier transfer may be."""
        replaceable = [f"{name}{suffix}" for name in carried_before for suffix in ("", "_confidence")]
        for name in (written := [*self.columns, *(f"{name}_confidence" for name in self.categorical)]):
            if written.count(name) > 1 or name in taken:
                raise InputError(f"The column {name!r} would be written twice. Rename one with obs={{old: new}}.")
            in_the_way = [f"obs[{name!r}]"] * (name in query.obs)
            in_the_way += [f"obsm[{name + SHARES!r}]"] * (name in self.categorical and name + SHARES in query.obsm)
            if in_the_way and name not in replaceable:
                raise InputError(
                    f"The query already has `{in_the_way[0]}`, which would be lost. Drop it, or choose another name "
                    "for the reference's column, as in obs={'cell_type': 'predicted_type'}."
                )
        for name, labels in self.categorical.items():
            if query.n_obs * len(labels.categories) > MAX_DENSIFIED_VALUES:
                raise InputError(
                    f"The shares of {len(labels.categories):,} labels of {name!r} in {query.n_obs:,} cells are past "
                    f"the limit of {MAX_DENSIFIED_VALUES:,} values. Project the query in parts, or use coarser labels."
                )
        return {name: query.obs[name] for name in self.categorical if name in query.obs}

    def elected(
        self, tallies: list[np.ndarray], confidences: list[Any], withheld: np.ndarray, replaced: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the query's new columns. A tie goes to a label, never to a row of the reference."""
        columns: dict[str, Any] = {}
        for (name, known), tally, confidence in zip(self.columns.items(), tallies, confidences, strict=True):
            if not isinstance(known, pd.Categorical):
                columns[name] = np.where(withheld, np.nan, tally)
                continue
            is_blank = withheld | (tally.max(axis=1) == 0)
            labels = pd.Categorical.from_codes(np.where(is_blank, UNLABELLED, tally.argmax(axis=1)), dtype=known.dtype)
            if name in replaced and (n_changed := _count_changes(replaced[name], labels)):
                warn(f"`obs[{name!r}]`, from an earlier projection, is replaced. It changes for {n_changed:,} cells.")
            columns[name], columns[f"{name}_confidence"] = labels, np.where(is_blank, 0, confidence)
        return columns

    def tables(self, tallies: list[np.ndarray], cells: pd.Index) -> dict[str, pd.DataFrame]:
        """Return the query's new entries of `obsm`."""
        shares = dict(zip(self.columns, tallies, strict=True))
        return {
            name + SHARES: pd.DataFrame(shares[name], cells, _headings(known))
            for name, known in self.categorical.items()
        }


def _headings(labels: pd.Categorical) -> pd.Index:
    """Files make a column's name a path, so a "/" in it, as in "CD4+/CD25 T Reg", could not be saved."""
    names = (str(label).replace("/", "|") for label in labels.categories)
    return make_index_unique(pd.Index([f"({name})" if name in ("", ".", "..", "_index") else name for name in names]))


def _name_pairs(obs: Columns) -> list[tuple[str, str]]:
    """Return each column's name in the reference and in the query."""
    if obs is None:
        return []
    obs = obs if isinstance(obs, str) else plain_key(obs, "obs")
    if not isinstance(obs, Iterable):
        raise InputError(f"`obs` must be a column's name, a list of names, or a dict of old and new ones, not {obs!r}.")
    names = [obs] if isinstance(obs, str) else obs
    pairs = obs.items() if isinstance(obs, Mapping) else ((name, name) for name in names)
    return [(source, as_key("obs", name)) for source, name in pairs]


def _count_changes(before: Any, after: pd.Categorical) -> int:
    return int((after.categories.get_indexer(pd.Index(np.asarray(before, object))) != after.codes).sum())
