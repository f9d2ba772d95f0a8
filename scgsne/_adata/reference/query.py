"""New cells: finding the reference's representation in them, by its names, and noticing when it is another space."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._checks import in_memory
from ..._core.sampling import sample_cells, stream
from ..._errors import InputError, missing_key, warn
from ..read.blockwise import require_finite
from ..read.catalog import Catalog, Representation

ABSENT = -1
_MOST_TYPICAL_REMOTENESS = 2.0  # held-out cells have a median of about 1.1
_CENTRED = 1e-4  # in standard deviations; the mean of a million cells drawn at random is off by 1e-3
_SAMPLED_CELLS = 1000
_USE_REFERENCE_PCA = "For a PCA, compute it from the genes with `scgsne.pp.project_pca(query, reference)`."


def query_representation(query: Catalog, fitted: Representation) -> Representation:
    if query.find(fitted.key) != fitted.key:
        if fitted.holds_variables:
            raise InputError(f"The map was made from {fitted.name}, which the query lacks. Prepare it in the same way.")
        place = "`query.obsm`, which needs it in the reference's space (for a PCA, see `scgsne.pp.project_pca`)"
        raise missing_key(fitted.key, place, query.obsm)
    found = query.whole(fitted.key)
    ours, theirs = _column_names(found), _column_names(fitted)
    if ours is not None and theirs is not None:
        found = _in_reference_order(found, ours, theirs, fitted.n_columns)
    elif found.n_columns not in (fitted.n_columns, fitted.matrix.shape[1]):
        raise InputError(
            f"The query's {found.name} has {found.n_columns} columns and the reference's {fitted.matrix.shape[1]}. "
            f"{_USE_REFERENCE_PCA}"
        )
    representation = replace(found, n_columns=fitted.n_columns).measured_by(fitted.metric)
    require_finite(representation)
    return representation


def _column_names(representation: Representation) -> Any:
    if not representation.holds_variables and hasattr(representation.matrix, "columns"):
        return in_memory(representation.matrix).columns  # until it is loaded, a lazy table lists them in another order
    return representation.variables


def _in_reference_order(found: Representation, ours: Any, theirs: Any, n_columns: int) -> Representation:
    needed = np.arange(n_columns)
    fix = "Call `.var_names_make_unique()` on both." if found.holds_variables else "Give each column its own name."
    columns = find_by_name(ours, theirs, needed, fix=fix)
    if (columns == ABSENT).any():
        missing = np.asarray(theirs)[needed[columns == ABSENT]]
        raise InputError(
            f"The query's {found.name} lacks columns that the map was made from: {listed(missing)}. "
            f"It has {listed(np.asarray(ours))}. Add them, or name them as the reference does."
        )
    if np.array_equal(columns, needed):
        return found
    matrix = found.matrix if found.is_dask else in_memory(found.matrix)
    return replace(found, matrix=getattr(matrix, "iloc", matrix)[:, columns])


def find_by_name(in_query: Any, in_reference: Any, needed: np.ndarray, *, fix: str) -> np.ndarray:
    """Return where the query has each `needed` column of the reference, or ABSENT. `fix` mends repeated names."""
    ours, theirs = (pd.Index(names).astype(str) for names in (in_query, in_reference))
    if ours.equals(theirs):  # then even repeated names are in step
        return needed
    wanted = theirs[needed]
    for owner, names in (("query", ours), ("reference", theirs)):
        repeated = wanted[wanted.isin(names[names.duplicated()]) & wanted.isin(ours)].unique()
        if len(repeated):
            raise InputError(f"Names that occur twice in the {owner} cannot be matched: {listed(repeated)}. {fix}")
    positions = pd.Series(np.arange(len(ours)), ours)[~ours.duplicated()]
    return positions.reindex(wanted, fill_value=ABSENT).to_numpy()


def listed(names: Sequence[Any] | pd.Index | np.ndarray, most: int = 5) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def warn_if_foreign(representation: Representation, fitted: Representation, remoteness: np.ndarray) -> None:
    typical = float(np.median(remoteness))
    if typical > _MOST_TYPICAL_REMOTENESS:
        sign = f"its cells lie {typical:.1f} times as far from the reference as the reference's own do"
    elif _is_centred(representation) and not _has_same_spread(representation, fitted):
        sign = "it is centred on its own mean, as its own PCA would be"
    else:
        return
    warn(
        f"The query's {representation.name} seems to be in another space than the reference's: {sign}. That is "
        f"expected only of new kinds of cell. {_USE_REFERENCE_PCA}"
    )


def _is_centred(representation: Representation) -> bool:
    if representation.holds_variables:  # scaled genes are centred in either
        return False
    means = np.asarray(_values(representation).mean(axis=0, dtype=np.float64))
    rows = np.sort(sample_cells(representation.matrix.shape[0], _SAMPLED_CELLS, stream(0, "query spread")))
    return bool(np.abs(means).max() < _CENTRED * representation.values(rows).std(axis=0, dtype=np.float64).mean())


def _has_same_spread(representation: Representation, fitted: Representation) -> bool:
    """True if the query is the reference itself, in any order, which is centred for a good reason."""
    if representation.matrix.shape[0] != fitted.matrix.shape[0]:
        return False
    ours, theirs = (np.asarray(_values(side).std(axis=0, dtype=np.float64)) for side in (representation, fitted))
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=0))


def _values(representation: Representation) -> Any:
    return representation.lazy() if representation.is_dask else representation.values()
