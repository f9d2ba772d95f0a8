"""Writing results: once, after all the work has succeeded, and over nothing but a result of the same kind."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData, ImplicitModificationWarning
from pandas.api.types import is_float_dtype

from ..._checks import as_flag
from ..._errors import InputError
from .. import has_x, is_mudata, require_anndata
from .marks import marks_of
from .records import TOOLS, is_our_map, kind_of, params_of

# Tools would take a result under one of these names for the data, even where there is none yet.
_RESERVED = ("x", "pca", "neighbors", "spatial")
_CONTENTS = {kind: f"the result of `{tool}`" for kind, tool in TOOLS.items()} | {
    "map": "the record of a g-SNE map",
    None: "something that scgsne did not write",
}
_FIX = "Choose another `key_added`, or delete that entry first."


class Output:
    """Where a tool's results will go. The tool claims its keys first, so that a refusal comes before the work."""

    def __init__(self, adata: AnnData, copy: bool) -> None:
        require_anndata(adata)
        self._adata, self._copies = adata, as_flag("copy", copy)
        self._maps: set[str] = set()
        if copy and is_mudata(adata) and adata.isbacked:
            raise InputError("A backed MuData cannot be copied. Read it into memory, or pass copy=False.")
        if copy or not adata.is_view:
            return
        if adata.isbacked:
            raise InputError("A view of a backed AnnData cannot take results. Call `.to_memory()`, or pass copy=True.")
        if is_mudata(adata):
            raise InputError("A view of a MuData cannot take results. Call `.copy()`, or pass copy=True.")

    def claim_map(self, key: str, uns_key: str) -> None:
        adata = self._adata
        _require_unreserved(key)
        if (twin := key.removeprefix("X_") if key.startswith("X_") else f"X_{key}") in adata.obsm:
            raise InputError(f"`obsm[{twin!r}]` exists, and a map under {key!r} would be mistaken for it. {_FIX}")
        if key in adata.obsm and adata.obsm[key].shape[1:] not in ((2,), (3,)):
            raise InputError(f"`obsm[{key!r}]` is not a map, and would be overwritten. {_FIX}")
        if key in adata.obsm and not is_our_map(adata, key):
            raise InputError(f"`obsm[{key!r}]` may be another tool's map, and would be overwritten. {_FIX}")
        self.claim_record(uns_key, "map")
        self._maps.add(key)

    def claim_record(self, key: str, kind: str | None) -> None:
        _require_unreserved(key)
        if key in self._adata.uns and (present := kind_of(self._adata.uns[key])) != kind:
            raise InputError(
                f"`uns[{key!r}]` holds {_CONTENTS.get(present, present)}, which would be overwritten. {_FIX}"
            )

    def claim_measurement(self, column: str, is_like: Callable[[Any], bool] = is_float_dtype) -> None:
        """A column of another type under this name cannot be an earlier measurement."""
        if column in self._adata.obs and not is_like(self._adata.obs[column]):
            raise InputError(f"`obs[{column!r}]` holds {_CONTENTS[None]}, which would be overwritten. {_FIX}")

    def claim_pca(self, key: str) -> None:
        """A PCA replaces the query's own, which is its purpose."""
        for name in {key, key.removeprefix("X_")}:
            if (present := kind_of(self._adata.uns.get(name))) not in ("pca", None):
                raise InputError(f"`uns[{name!r}]` holds {_CONTENTS[present]}, under the PCA's name. Delete it first.")

    def spare(self, key: str) -> None:
        """Refuse if a claimed map would replace its representation."""
        if key in self._maps:
            raise InputError(
                f"The map would overwrite `obsm[{key!r}]`, from which it is made. Choose another `key_added`."
            )

    def write(
        self,
        uns: Mapping[str, Any],
        *,
        obsm: Mapping[str, Any] = {},
        obs: Mapping[str, Any] = {},
        varm: Mapping[str, np.ndarray] = {},
        obsolete_obs: Iterable[str] = (),
        new_pca: AnnData | None = None,
    ) -> AnnData | None:
        """`obsolete_obs` are columns of the result that is being replaced."""
        for column, values in obs.items():  # the work may have decided their names
            if is_float_dtype(values):
                self.claim_measurement(column)
        for key, record in uns.items():
            if kind_of(record) != "pca":
                self.claim_record(key, kind_of(record))
            if kind_of(record) == "map":
                record["marks"] = marks_of(obsm[key if key in obsm else f"X_{key}"])
        adata = self._adata
        if self._copies:
            adata = _copy(adata)
        elif adata.is_view:
            with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
                adata.uns = deepcopy(dict(adata.uns))  # detaches it from its parent, as sc.pp.neighbors does
        for key in obsm:
            _forget_map(adata, key)
        for column in set(obsolete_obs) & set(adata.obs.columns):
            del cast(pd.DataFrame, adata.obs)[column]
        for name in ("obsm", "varm", "uns") if new_pca is not None else ():
            getattr(adata, name).update(getattr(new_pca, name))
        for name, entries in {"obsm": obsm, "obs": obs, "uns": uns, "varm": varm}.items():
            for key, value in entries.items():
                getattr(adata, name)[key] = value
        return adata if self._copies else None


def _require_unreserved(key: str) -> None:
    if key.removeprefix("X_").lower() in _RESERVED:
        raise InputError(f"A result under {key!r} would be mistaken for the data. Choose another `key_added`.")


def _forget_map(adata: AnnData, key: str) -> None:
    """Remove what describes a map that is about to be replaced, under whichever spelling it was stored."""
    for spelling in {key, name := key.removeprefix("X_")}:
        if kind_of(adata.uns.get(spelling)) == "map":
            record = adata.uns.pop(spelling)
            suffixes = ["novel", "novel_group"] * ("n_novel" in record) + ["moved"] * ("anchor" in record)
            for suffix in suffixes + ["distance"] * ("projected_on" in params_of(record)):
                if (column := f"{name}_{suffix}") in adata.obs.columns:
                    del cast(pd.DataFrame, adata.obs)[column]


def _copy(adata: AnnData) -> AnnData:
    if not adata.isbacked:
        return adata.copy()
    if has_x(adata):
        return adata.to_memory(copy=True)
    # `to_memory` fails on a file without X.
    mappings: dict[str, Any] = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm", "obsp", "varp")}
    mappings["layers"] = {name: adata.layers[name] for name in adata.layers.keys() if name is not None}  # noqa: SIM118
    return AnnData(obs=adata.obs.copy(), var=adata.var.copy(), **deepcopy(mappings))
