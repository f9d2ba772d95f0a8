"""The only code that knows how AnnData keeps representations, graphs and results.

A tool takes plain values from `read` (and from `reference`, for new cells), computes on them, and ends in the one write
of `store`. What all three need to know of the container itself is here.
"""

import sys
from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._errors import InputError


def is_mudata(adata: object) -> bool:
    return "mudata" in sys.modules and isinstance(adata, sys.modules["mudata"].MuData)  # not a dependency


def require_anndata(adata: object, name: str = "adata") -> None:
    if not isinstance(adata, AnnData) and not is_mudata(adata):
        raise InputError(
            f"`{name}` must be an AnnData or a MuData, not {type(adata).__name__}. For arrays, use `scgsne.GSNE`."
        )


def has_x(adata: AnnData) -> bool:
    try:
        return adata.n_vars > 0 and adata.X is not None
    except KeyError:  # a backed file without one
        return False


def modalities(adata: Any) -> Mapping[str, AnnData]:
    return adata.mod if is_mudata(adata) else {}
