"""New cells: finding the reference's representation in them, and noticing when it is not the same space."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._errors import InputError, missing_key, warn
from .blockwise import require_finite
from .record import Reference
from .representation import Representation, named_representation

_MOST_TYPICAL_REMOTENESS = 2.0  # held-out cells have a median of about 1.1
_CENTRED = 1e-4  # in standard deviations; the mean of a million cells drawn at random is off by 1e-3


def query_representation(query: AnnData, reference: AnnData, fitted: Representation) -> Representation:
    if fitted.key != "X" and fitted.key not in query.obsm:
        place = "`query.obsm`, which needs it in the reference's space (see the guide to projection)"
        raise missing_key(fitted.key, place, query.obsm)
    if fitted.key == "X" and not query.var_names.equals(reference.var_names):
        raise InputError(
            "The map was made from `X`, whose variables differ in the query. Use `query[:, reference.var_names]`."
        )
    found = named_representation(query, fitted.key, None)
    if found.n_columns not in (fitted.n_columns, fitted.matrix.shape[1]):
        raise InputError(
            f"The query's {found.name} has {found.n_columns} columns and the reference's {fitted.matrix.shape[1]}. "
            "Compute it with the reference's mean and loadings."
        )
    representation = named_representation(query, fitted.key, fitted.n_columns).measured_by(fitted.metric)
    require_finite(representation)
    return representation


def warn_if_foreign(representation: Representation, reference: Reference, remoteness: np.ndarray) -> None:
    typical = float(np.median(remoteness))
    if typical > _MOST_TYPICAL_REMOTENESS:
        sign = f"its cells lie {typical:.1f} times as far from the reference as the reference's own do"
    elif _is_centred(representation) and not _has_same_spread(representation, reference):
        sign = "it is centred on its own mean, as its own PCA would be"
    else:
        return
    warn(
        f"The query's {representation.name} seems to be in another space than the reference's: {sign}. Unless these "
        "are new kinds of cell, compute it from the genes with the reference's mean and loadings."
    )


def _is_centred(representation: Representation) -> bool:
    if representation.key == "X":  # scaled genes are centred in either
        return False
    values = _values(representation)
    means = np.asarray(values.mean(axis=0, dtype=np.float64))
    return bool(np.abs(means).max() < _CENTRED * np.asarray(values[:1000], np.float64).std(axis=0).mean())


def _has_same_spread(representation: Representation, reference: Reference) -> bool:
    """True if the query is the reference itself, in any order, which is centred for a good reason."""
    fitted = reference.representation
    if representation.matrix.shape[0] != fitted.matrix.shape[0]:
        return False
    ours, theirs = (np.asarray(_values(side).std(axis=0, dtype=np.float64)) for side in (representation, fitted))
    return bool(np.allclose(ours, theirs, rtol=1e-4, atol=0))


def _values(representation: Representation) -> Any:
    return representation.lazy() if representation.is_dask else representation.values()
