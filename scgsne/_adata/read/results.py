"""Stored results read back: a check in words, and whether it or a map still describes the cells."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from anndata import AnnData

from ..._errors import InputError, MissingKeyError
from ..._evaluation.findings import format_summary
from ..._migrate import raised_record
from .. import require_anndata
from ..store.records import TOOLS, fingerprint, kind_of, require_known_format
from .catalog import Catalog, Representation

CHECK_KINDS = ("topology", "check", "loops")


def stored_result(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    require_anndata(adata)
    if kind_of(adata.uns.get(key)) != kind:
        raise MissingKeyError(f"`uns[{key!r}]` holds no result to plot. Run `scgsne.tl.{TOOLS[kind]}(adata)` first.")
    require_known_format(adata.uns[key], key)
    return raised_record(adata.uns[key])


def check_keys(map_key: str) -> dict[str, str]:
    """Return where in `uns` each kind of check of this map is stored by default."""
    return {"topology": "topology", "check": f"{map_key.removeprefix('X_')}_check", "loops": "loops"}


def in_words(record: Mapping[str, Any]) -> str:
    """Return what a check found: its table of scores, or a sentence a line."""
    return format_summary(record["summary"]) if kind_of(record) == "topology" else "\n".join(record["findings"])


def is_outdated(catalog: Catalog, record: Mapping[str, Any], map_key: str) -> bool:
    """True if a check describes earlier data or an earlier map under this key, or may and cannot tell."""
    record = raised_record(record)
    return not record["inputs"]["matrices"] or changes_since(catalog, record, [map_key]) is not None


def describe_inputs(n_obs: int, inputs: Iterable[Representation], rows: np.ndarray | None) -> dict[str, Any]:
    """Return the `inputs` entry of a record, by which `changes_since` knows what was read."""
    matrices = {
        str(number): {"key": matrix.key, "n_columns": matrix.n_columns, "fingerprint": fingerprint(matrix.values(rows))}
        for number, matrix in enumerate(inputs)
    }
    return {"n_obs": n_obs, "matrices": matrices} | ({} if rows is None else {"rows": rows})


def changes_since(catalog: Catalog, record: Mapping[str, Any], keys: Iterable[str] | None = None) -> str | None:
    """Say what differs from the inputs of a record: its data, and these maps or all."""
    if (inputs := record["inputs"])["matrices"] and catalog.n_obs != inputs["n_obs"]:
        return f"there were {inputs['n_obs']:,} cells and there are {catalog.n_obs:,} now"
    wanted = None if keys is None else {record["params"]["use_rep"], *keys}
    for stored in inputs["matrices"].values():
        # A matrix that has been deleted contradicts nothing.
        if catalog.find(key := str(stored["key"])) != key or (wanted is not None and key not in wanted):
            continue
        try:
            now = fingerprint(catalog.whole(key).first(int(stored["n_columns"])).values(inputs.get("rows")))
        except InputError:
            now = None
        if now != stored["fingerprint"]:
            name = f"obsm[{key!r}]" if key in catalog.obsm else key
            return f"`{name}` has changed, or the cells are in another order"
    return None


def changes_since_fit(catalog: Catalog, key: str) -> str | None:
    """Say what differs from when a g-SNE map was made. Other maps keep no trace of their input."""
    if kind_of(record := catalog.records[key]) != "map" or (stored := record.get("model")) is None:
        return None
    if catalog.n_obs != stored["n_obs"]:
        return f"there were {stored['n_obs']:,} cells and there are {catalog.n_obs:,} now"
    with suppress(InputError):
        fitted = (catalog.recorded(record["params"]), catalog.map(key))
        if fingerprint(*(matrix.values(stored.get("landmarks")) for matrix in fitted)) == stored["fingerprint"]:
            return None
    return f"the map or its input {record['params']['use_rep']!r} has changed, or the cells are in another order"
