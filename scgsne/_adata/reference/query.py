"""New cells: finding the reference's representation in them, by its names, and noticing when it is another space."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import in_memory
from ..._errors import InputError, MissingKeyError
from ..._fast.sampling import sample_cells, stream
from ..read.blockwise import require_finite
from ..read.catalog import Catalog, Representation
from .genes import ABSENT, MAKE_UNIQUE, find_by_name, listed, refuse_unequal_numbering
from .pca import advice_for

_MOST_TYPICAL_REMOTENESS = 2.0  # held-out cells have a median of about 1.1
_CENTRED = 1e-4  # in standard deviations; the mean of a million cells drawn at random is off by 1e-3
_SAMPLED_CELLS = 1000


def query_representation(query: Catalog, fitted: Representation) -> Representation:
    if query.find(fitted.key) != fitted.key:
        if fitted.holds_variables:
            raise InputError(f"The map was made from {fitted.name}, which the query lacks. Prepare it in the same way.")
        raise MissingKeyError(
            f"{fitted.key!r} is not in `query.obsm`, and the map was made from it. {advice_for(fitted.key)}"
        )
    found = query.whole(fitted.key)
    ours, theirs = _column_names(found), _column_names(fitted)
    if ours is not None and theirs is not None:
        found = _in_reference_order(found, ours, theirs, fitted.n_columns)
    elif found.n_columns not in (fitted.n_columns, fitted.matrix.shape[1]):
        raise InputError(
            f"The query's {found.name} has {found.n_columns} columns and the reference's {fitted.matrix.shape[1]}. "
            f"{advice_for(fitted.key)}"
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
    if found.holds_variables:
        refuse_unequal_numbering(ours, theirs)
    fix = MAKE_UNIQUE if found.holds_variables else "Give each column its own name."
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


def describe_foreign(representation: Representation, fitted: Representation, remoteness: np.ndarray) -> str | None:
    typical = float(np.median(remoteness))
    if typical > _MOST_TYPICAL_REMOTENESS:
        sign = f"its cells lie {typical:.1f} times as far from the reference as the reference's own do"
    elif _is_centred(representation) and not _has_same_spread(representation, fitted):
        sign = "it is centred on its own mean, as its own PCA would be"
    else:
        return None
    return (
        f"The query's {representation.name} seems to be in another space than the reference's: {sign}. That is "
        f"expected only of new kinds of cell. {advice_for(fitted.key)}"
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
