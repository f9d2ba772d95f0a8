"""Which gene of a query is which gene of the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._checks import in_memory
from ..._errors import InputError, missing_key

ABSENT = -1
MAKE_UNIQUE = "Call `.var_names_make_unique()` on both."
# What a failed look-up of a symbol leaves, before or after `var_names_make_unique`.
_NO_NAME = r"(|nan|NaN|NA|<NA>|None|-)(-\d+)?"


@dataclass(frozen=True)
class GeneNames:
    """The names of one side's genes, and the other columns of `var` that could name them."""

    names: pd.Index
    columns: dict[str, pd.Index]

    @classmethod
    def of(cls, var: Any) -> Self:
        var = in_memory(var)
        texts = {str(name): _as_text(column) for name, column in var.items() if column.dtype.kind not in "fbc"}
        return cls(_as_text(var.index), texts)

    def by(self, column: str | None) -> pd.Index:
        """A symbol that several genes share names none of them."""
        if column not in self.columns:
            return self.names
        return self.columns[column].where(~self.columns[column].duplicated(keep=False), "")

    def places_of(self, other: Self, genes: np.ndarray) -> np.ndarray | None:
        """Return where these genes of another matrix of the same AnnData are, if all are here."""
        places = genes if self.names.equals(other.names) else _places(self.names, other.names[genes])
        return None if (places == ABSENT).any() else places


def match_genes(query: GeneNames, reference: GeneNames, needed: np.ndarray, gene_symbols: str | None) -> np.ndarray:
    """Return where the query has each gene of the reference, or ABSENT. A `needed` one must not be ambiguous."""
    if gene_symbols is not None and gene_symbols not in (*query.columns, *reference.columns):
        raise missing_key(gene_symbols, "`var` of the query or the reference", query.columns | reference.columns)
    ours, theirs = query.by(gene_symbols), reference.by(gene_symbols)
    if are_row_numbers(ours) or are_row_numbers(theirs):
        column = _best_column(query, reference, needed) if gene_symbols is None else None
        # Numbers can pair genes only if nothing says otherwise.
        if column is not None and not (ours.equals(theirs) and query.by(column).equals(reference.by(column))):
            raise InputError(
                f"The {'query' if are_row_numbers(ours) else 'reference'} has row numbers for gene names. "
                f"Pass gene_symbols={column!r} to match genes by that column of `var`."
            )
        refuse_unequal_numbering(ours, theirs)
    return find_by_name(ours, theirs, needed, fix=MAKE_UNIQUE)


def naming_advice(query: GeneNames, reference: GeneNames, needed: np.ndarray, n_found: int) -> str | None:
    """Name a column of `var` that would match clearly more genes."""
    column = _best_column(query, reference, needed)
    if column is None or _n_shared(query, reference, needed, column) - n_found < (len(needed) - n_found) / 2:
        return None
    return f"Pass gene_symbols={column!r} to match genes by that column of `var`."


def are_row_numbers(names: pd.Index) -> bool:
    return any(names.equals(_as_text(range(first, first + len(names)))) for first in (0, 1) if names[0] == str(first))


def refuse_unequal_numbering(ours: pd.Index, theirs: pd.Index) -> None:
    ours, theirs = _as_text(ours), _as_text(theirs)
    if are_row_numbers(ours) and are_row_numbers(theirs) and not ours.equals(theirs):
        raise InputError(
            f"The query's genes are numbered {ours[0]} to {ours[-1]} and the reference's {theirs[0]} to {theirs[-1]}, "
            "which does not say which is which. Put their names in `var_names`."
        )


def find_by_name(in_query: Any, in_reference: Any, needed: np.ndarray, *, fix: str) -> np.ndarray:
    """Return where the query has each column of the reference, or ABSENT. `fix` mends `needed` names that repeat."""
    ours, theirs = _as_text(in_query), _as_text(in_reference)
    if ours.equals(theirs):  # then even repeated names are in step
        return np.arange(len(theirs))
    is_named = ~np.asarray(theirs.str.fullmatch(_NO_NAME), bool) & theirs.isin(ours)
    for owner, names in (("query", ours), ("reference", theirs)):
        is_repeated = is_named & theirs.isin(names[names.duplicated()])
        if len(repeated := theirs[needed][is_repeated[needed]].unique()):
            raise InputError(f"Names that occur twice in the {owner} cannot be matched: {listed(repeated)}. {fix}")
        is_named &= ~is_repeated
    return np.where(is_named, _places(ours, theirs), ABSENT)


def listed(names: Sequence[Any] | pd.Index | np.ndarray, most: int = 5) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def _as_text(names: Any) -> pd.Index:
    return pd.Index([str(name) for name in names], dtype=object)


def _places(names: pd.Index, wanted: pd.Index) -> np.ndarray:
    positions = pd.Series(np.arange(len(names)), names)[~names.duplicated()]
    return positions.reindex(wanted, fill_value=ABSENT).to_numpy()


def _best_column(query: GeneNames, reference: GeneNames, needed: np.ndarray) -> str | None:
    counts = {column: _n_shared(query, reference, needed, column) for column in query.columns | reference.columns}
    return max((column for column in counts if counts[column] > len(needed) / 4), key=counts.__getitem__, default=None)


def _n_shared(query: GeneNames, reference: GeneNames, needed: np.ndarray, column: str) -> int:
    ours, wanted = query.by(column), reference.by(column)[needed]
    if are_row_numbers(ours) or are_row_numbers(reference.by(column)):  # which any column of counts would match
        return 0
    return int((wanted.isin(ours) & (wanted != "")).sum())
