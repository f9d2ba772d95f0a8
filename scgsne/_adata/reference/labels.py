"""Columns of `obs` that new cells take from a reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._core.projection.vote import UNLABELLED, Votes
from ..._errors import InputError, missing_key, warn
from ..accessors import plain_key
from ..store.records import as_key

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
    def codes(self) -> np.ndarray:
        return np.column_stack([labels.codes for labels in self.columns.values()])

    def replaced_in(self, obs: pd.DataFrame, carried_before: Iterable[str], distance_column: str) -> dict[str, Any]:
        """Return the query's labels that these will replace. Only those of an earlier transfer may be."""
        replaceable = _with_confidence(carried_before)
        for name in (written := _with_confidence(self.columns)):
            if written.count(name) > 1 or name == distance_column:
                raise InputError(f"The column {name!r} would be written twice. Rename one with obs={{old: new}}.")
            if name in obs and name not in replaceable:
                raise InputError(
                    f"The query already has `obs[{name!r}]`, which would be lost. Drop it, or choose another name "
                    "for the reference's column, as in obs={'cell_type': 'predicted_type'}."
                )
        return {name: obs[name] for name in self.columns if name in obs}

    def elected(self, votes: Votes, replaced: Mapping[str, Any]) -> dict[str, Any]:
        """Return the query's new columns."""
        columns = {}
        for (name, known), codes, shares in zip(self.columns.items(), votes.codes.T, votes.shares.T, strict=True):
            labels = pd.Categorical.from_codes(codes, dtype=known.dtype)
            if name in replaced and (n_changed := _count_changes(replaced[name], labels)):
                warn(f"`obs[{name!r}]`, from an earlier projection, is replaced. It changes for {n_changed:,} cells.")
            columns[name], columns[f"{name}_confidence"] = labels, shares
        return columns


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
