"""The keys of results, and the records that they leave in `uns`. docs/stored.md describes the format.

There is one rule for keys, in reading and in writing: `name` and `X_name` are one name, which belongs to one entry of
`obsm` and to the record in `uns` that describes it.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from anndata import AnnData

from ..._checks import in_memory
from ..._errors import InputError
from ..._fast.runtime.workers import blocks
from ..._method.inputs.preparation import Preparation
from ..._method.model import Model
from ..._migrate import FORMAT_VERSION, describes_unmarked, raised_record
from ..._version import __version__
from .marks import bears

# Each kind of record, and the tool that writes it.
TOOLS = {
    "map": "gsne",
    "sweep": "sweep_lam",
    "topology": "compare_topology",
    "check": "check_map",
    "loops": "find_loops",
    "pca": "project_pca",
    "reference": "make_reference",
}
SHARES = "_shares"  # ends the key of a vote in `obsm`, which is no map however few labels it has
_MODEL_NUMBERS = ("floor", "z", "z_hat_x", "z_hat_y", "unit")


def as_key(name: str, key: object) -> str:
    """Check a key that will be written: h5ad and zarr make it a path."""
    if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
        raise InputError(f"`{name}` must be a name without '/', not {key!r}.")
    return str(key)


def result_keys(key_added: str | None) -> tuple[str, str]:
    """Return a map's keys in `obsm` and `uns`, as `sc.tl.umap` names them."""
    return ("X_gsne", "gsne") if key_added is None else (as_key("key_added", key_added),) * 2


def record_of(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return what the tool that made `obsm[key]` left in `uns`. A record that has outlived its map is passed over."""
    if key not in adata.obsm:
        return {}
    short = key.removeprefix("X_")
    for spelling in (key,) if short in adata.obsm else (key, short):
        if isinstance(record := adata.uns.get(spelling), Mapping):
            if (kind := kind_of(record)) is None:
                return record
            record = raised_record(record)
            if kind == "pca" or (kind == "map" and _describes(record, adata, key) is not False):
                return record
    return {}


def is_our_map(adata: AnnData, key: str) -> bool:
    """True if its content proves it. A key with "gsne" in it needs no proof, since `anndata.concat` drops records."""
    if "gsne" in key.split("_"):
        return True
    return kind_of(record := record_of(adata, key)) == "map" and bool(_describes(record, adata, key))


def _describes(record: Mapping[str, Any], adata: AnnData, key: str) -> bool | None:
    """Say whether the entry holds cells of the recorded map, or None if the record cannot tell."""
    if adata.obsm[key].shape[1:] not in ((2,), (3,)):
        return False
    try:
        positions = np.asarray(in_memory(adata.obsm[key]), np.float64)
    except (TypeError, ValueError):
        return False
    positions = positions[~np.isnan(positions).all(axis=1)]  # an outer join leaves the new cells without a place
    return bears(positions, record["marks"]) if "marks" in record else describes_unmarked(record, key, positions)


def kind_of(record: object) -> str | None:
    """Return a key of `TOOLS`, or None for what scgsne did not write."""
    if not isinstance(record, Mapping) or not {"scgsne_version", "format_version"} <= record.keys():
        return None
    return raised_record(record)["kind"]


def params_of(record: object) -> Mapping[str, Any]:
    params = record.get("params") if isinstance(record, Mapping) else None
    return params if isinstance(params, Mapping) else {}


def new_record(kind: str, params: Mapping[str, Any], **entries: Any) -> dict[str, Any]:
    """Options that are None are left out, since older anndata cannot read them back."""
    return {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "scgsne_version": __version__,
        "params": {name: value for name, value in params.items() if value is not None},
        **entries,
    }


def require_known_format(record: Mapping[str, Any], key: str) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"`uns[{key!r}]` was written by scgsne {record.get('scgsne_version')}. Upgrade to read it.")


def model_entries(model: Model) -> dict[str, Any]:
    """Return what a map's `params` do not already say of its model."""
    entries = asdict(model.preparation) | {name: float(getattr(model, name)) for name in _MODEL_NUMBERS}
    return entries if model.denoised is None else entries | {"denoised": model.denoised}


def recorded_model(record: Mapping[str, Any]) -> Model:
    params, stored = record["params"], record["model"]
    saved = {field.name: stored[field.name] for field in fields(Preparation)}
    preparation: dict[str, Any] = {name: value if np.ndim(value) else float(value) for name, value in saved.items()}
    return Model(
        lam=float(params["lam"]),
        perplexity=float(params["perplexity"]),
        n_neighbors=int(params["n_neighbors"]),
        preparation=Preparation(**preparation),
        **{name: float(stored[name]) for name in _MODEL_NUMBERS},
        denoised=np.array(stored["denoised"], np.float32) if "denoised" in stored else None,
        exaggeration=float(params["exaggeration"]),
        ease=float(params["ease"]),
    )


def fingerprint(*arrays: np.ndarray) -> str:
    """Hash the values, whatever type holds them."""
    digest = hashlib.sha256()
    for array in arrays:
        for rows in blocks(len(array)):
            digest.update(np.ascontiguousarray(array[rows], "<f8").data)
    return digest.hexdigest()
