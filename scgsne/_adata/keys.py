"""Names in `obsm` and `uns`."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from .._errors import InputError, missing_key


def require_anndata(adata: object, name: str = "adata") -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"`{name}` must be an AnnData, not {type(adata).__name__}. For arrays, use `scgsne.GSNE`.")


def has_x(adata: AnnData) -> bool:
    try:
        return adata.n_vars > 0 and adata.X is not None
    except KeyError:  # a backed file without one
        return False


def as_key(name: str, key: object) -> str:
    """Check a key that will be written: h5ad and zarr make it a path."""
    if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
        raise InputError(f"`{name}` must be a name without '/', not {key!r}.")
    return str(key)


def find_obsm(adata: AnnData, key: object) -> str | None:
    """Return the key as `obsm` spells it, with or without "X_"."""
    spellings = (key, f"X_{key}", key.removeprefix("X_")) if isinstance(key, str) else ()
    return next((str(spelling) for spelling in spellings if spelling in adata.obsm), None)


def obsm_key(adata: AnnData, key: object, owner: str = "adata") -> str:
    if (found := find_obsm(adata, key)) is None:
        raise missing_key(key, f"`{owner}.obsm`", adata.obsm)
    return found


def result_keys(key_added: str | None) -> tuple[str, str]:
    """Return a map's keys in `obsm` and `uns`, as `sc.tl.umap` names them."""
    return ("X_gsne", "gsne") if key_added is None else (as_key("key_added", key_added),) * 2


def record_of(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return what the tool that made `obsm[key]` left in `uns`, or nothing."""
    records = (adata.uns.get(spelling) for spelling in (key, key.removeprefix("X_")))
    return next((record for record in records if isinstance(record, Mapping)), {})


def params_of(record: object) -> Mapping[str, Any]:
    params = record.get("params") if isinstance(record, Mapping) else None
    return params if isinstance(params, Mapping) else {}
