"""Columns of `obs` that new cells take from a reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from ..._checks import MAX_DENSIFIED_VALUES
from ..._errors import InputError, missing_key, warn
from ..._reference.vote import UNLABELLED
from ..accessors import plain_key
from ..store.records import SHARES, as_key

Columns = str | Iterable[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Labels:
    """The reference's labels and their colours, under the names that they will have in the query."""

    columns: dict[str, pd.Categorical]
    colors: dict[str, Any]

    @classmethod
    def read(cls, reference: AnnData, obs: Columns, rows: np.ndarray | None) -> Self:
        columns, colors = {}, {}
        for source, name in _name_pairs(obs):
            if name in columns:
                raise InputError(f"`obs` would write the column {name!r} twice. Give each column its own name.")
            labels = _as_labels(reference, source)
            columns[name] = labels if rows is None else labels[rows]
            if (columns[name].codes == UNLABELLED).all():
                raise InputError(f"`reference.obs[{source!r}]` is empty for all fitted cells. Label them first.")
            if len(palette := reference.uns.get(f"{source}_colors", ())) >= len(labels.categories):
                colors[f"{name}_colors"] = np.array(palette)
        return cls(columns, colors)

    @property
    def labellings(self) -> list[tuple[np.ndarray, int]]:
        return [(labels.codes, len(labels.categories)) for labels in self.columns.values()]

    def replaced_in(self, query: AnnData, carried_before: Iterable[str], taken: Iterable[str]) -> dict[str, Any]:
        """Return the query's labels that these will replace. Only those of an earlier transfer may be."""
        replaceable = _with_confidence(carried_before)
        for name in (written := _with_confidence(self.columns)):
            if written.count(name) > 1 or name in taken:
                raise InputError(f"The column {name!r} would be written twice. Rename one with obs={{old: new}}.")
            in_the_way = [f"obs[{name!r}]"] * (name in query.obs)
            in_the_way += [f"obsm[{name + SHARES!r}]"] * (name in self.columns and name + SHARES in query.obsm)
            if in_the_way and name not in replaceable:
                raise InputError(
                    f"The query already has `{in_the_way[0]}`, which would be lost. Drop it, or choose another name "
                    "for the reference's column, as in obs={'cell_type': 'predicted_type'}."
                )
        for name, labels in self.columns.items():
            if query.n_obs * len(labels.categories) > MAX_DENSIFIED_VALUES:
                raise InputError(
                    f"The shares of {len(labels.categories):,} labels of {name!r} in {query.n_obs:,} cells are past "
                    f"the limit of {MAX_DENSIFIED_VALUES:,} values. Project the query in parts, or use coarser labels."
                )
        return {name: query.obs[name] for name in self.columns if name in query.obs}

    def elected(self, votes: list[np.ndarray], withheld: np.ndarray, replaced: Mapping[str, Any]) -> dict[str, Any]:
        """Return the query's new columns. A tie goes to a label, never to a row of the reference."""
        columns = {}
        for (name, known), shares in zip(self.columns.items(), votes, strict=True):
            best = shares.max(axis=1)
            codes = np.where(withheld | (best == 0), UNLABELLED, shares.argmax(axis=1))
            labels = pd.Categorical.from_codes(codes, dtype=known.dtype)
            if name in replaced and (n_changed := _count_changes(replaced[name], labels)):
                warn(f"`obs[{name!r}]`, from an earlier projection, is replaced. It changes for {n_changed:,} cells.")
            columns[name], columns[f"{name}_confidence"] = labels, np.where(withheld, 0, best)
        return columns

    def tables(self, votes: list[np.ndarray], cells: pd.Index) -> dict[str, pd.DataFrame]:
        """Return the query's new entries of `obsm`."""
        by_name = zip(self.columns.items(), votes, strict=True)
        return {name + SHARES: pd.DataFrame(shares, cells, _headings(known)) for (name, known), shares in by_name}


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


def _as_labels(reference: AnnData, name: str) -> pd.Categorical:
    if not isinstance(name, str) or name not in reference.obs.columns:
        raise missing_key(name, "`reference.obs`", reference.obs.columns)
    column = reference.obs[name]
    if not isinstance(column, pd.Series):  # read lazily
        column = column.to_series()
    if column.dtype.kind in "fc":
        raise InputError(
            f"`reference.obs[{name!r}]` holds measurements, and only labels can be carried over. "
            "Bin it with `pd.cut`, or convert it with `.astype('category')` if the numbers are names."
        )
    return pd.Categorical(column)


def _with_confidence(names: Iterable[str]) -> list[str]:
    return [f"{name}{suffix}" for name in names for suffix in ("", "_confidence")]


def _count_changes(before: Any, after: pd.Categorical) -> int:
    return int((after.categories.get_indexer(pd.Index(np.asarray(before, object))) != after.codes).sum())
