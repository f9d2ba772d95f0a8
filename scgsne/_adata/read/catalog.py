"""The matrices and maps of an AnnData by key, and which of them stands for the cells, chosen as scanpy chooses it.

A key is `"X"`, a key of `obsm`, or `"layers.<name>"`. In a MuData, `"<modality>:"` may come before any of these.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ... import _scanpy
from ..._checks import as_finite_matrix, as_integer, as_points, as_table, in_memory
from ..._errors import InputError, missing_key, warn
from ..._fast.distances import ANGULAR_METRICS, to_euclidean
from .. import has_x, is_mudata, modalities, require_anndata
from ..accessors import plain_key
from ..store.records import SHARES, record_of

LAYER_PREFIX = "layers."
PCA_KEYS = ("X_pca", "pca", "X_PCA", "PCA")  # in scanpy's order of preference, then as converters from R write them


@dataclass(frozen=True)
class Representation:
    """The leading columns of `X`, a layer or an `obsm` entry. Nothing is read until `read`."""

    key: str
    matrix: Any
    n_columns: int
    metric: str = "euclidean"
    new_pca: AnnData | None = None  # stored only once the tool has succeeded
    variables: pd.Index | None = None  # the columns of `X` or a layer

    @property
    def holds_variables(self) -> bool:
        return self.variables is not None

    @property
    def name(self) -> str:
        return f"`{self.key}`" if self.holds_variables else f"`obsm[{self.key!r}]`"

    def __str__(self) -> str:
        return f"{self.name} ({self.n_columns} columns)"

    @property
    def is_dask(self) -> bool:
        return hasattr(self.matrix, "to_delayed")

    @property
    def params(self) -> dict[str, Any]:
        return {"use_rep": self.key, "n_pcs": self.n_columns, "metric": self.metric}

    def first(self, n_columns: int | None) -> Self:
        if n_columns is not None and n_columns > self.n_columns:
            raise InputError(
                f"{self.name} has {self.n_columns} columns, and {n_columns} are needed. Lower `n_pcs` or compute more."
            )
        return replace(self, n_columns=n_columns or self.n_columns)

    def measured_by(self, metric: str) -> Self:
        """Only a metric of angles is kept. Under any other, long distances and new searches are Euclidean."""
        metric = "cosine" if metric == "angular" else metric
        return replace(self, metric=metric if metric in ANGULAR_METRICS else "euclidean")

    def lazy(self, rows: np.ndarray | slice | None = None) -> Any:
        """Return rows, in increasing order, as the kind of array that holds them."""
        whole = in_memory(self.matrix) if hasattr(self.matrix, "iloc") else self.matrix  # a table, perhaps on disk
        matrix = getattr(whole, "iloc", whole)
        if self.n_columns < whole.shape[1]:
            return matrix[slice(None) if rows is None else rows, : self.n_columns]
        return whole if rows is None else matrix[rows]

    def values(self, rows: np.ndarray | None = None) -> np.ndarray:
        return as_points(self.lazy(rows), self.name, row_numbers=rows)

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return cells between which straight lines follow the metric."""
        return to_euclidean(self.values(rows), self.metric)


class Catalog:
    """What there is to choose from. Making one loads no values, even from a view or a file."""

    def __init__(self, adata: AnnData) -> None:
        self._adata, self.n_obs, self.variables = adata, adata.n_obs, adata.var_names
        self.obsm: Mapping[str, Any] = adata.obsm
        self.layers: Mapping[Any, Any] = {} if is_mudata(adata) else adata.layers
        self.modalities = {name: Catalog(part) for name, part in modalities(adata).items()}

    @classmethod
    def of(cls, adata: AnnData, name: str = "adata") -> Self:
        require_anndata(adata, name)
        return cls(adata)

    @cached_property
    def records(self) -> dict[str, Mapping[str, Any]]:
        """For each key of `obsm`, what the tool that made it left in `uns`."""
        return {key: record_of(self._adata, key) for key in self.obsm}

    def find_obsm(self, key: object) -> str | None:
        """Return the key as `obsm` spells it, with or without "X_"."""
        key = plain_key(key, "obsm", self.obsm)
        spellings = (key, f"X_{key}", key.removeprefix("X_")) if isinstance(key, str) else ()
        return next((str(spelling) for spelling in spellings if spelling in self.obsm), None)

    def obsm_key(self, key: object, owner: str = "adata") -> str:
        if (found := self.find_obsm(key)) is None:
            raise missing_key(key, f"`{owner}.obsm`", self.obsm)
        return found

    def find(self, key: object) -> str | None:
        """Return any key as the AnnData spells it, or None if it names nothing there."""
        if not isinstance(key := plain_key(key, "obsm", self.obsm), str):
            return None
        if (found := "X" if key == "X" else self.find_obsm(key)) is not None:
            return found
        name, _, rest = key.partition(":")
        if name in self.modalities:
            return (found := self.modalities[name].find(rest)) and f"{name}:{found}"
        return str(key) if key.startswith(LAYER_PREFIX) and key.removeprefix(LAYER_PREFIX) in self.layers else None

    def pca_keys(self) -> list[str]:
        return [key for key in PCA_KEYS if key in self.obsm]

    def serviceable_keys(self) -> list[str]:
        """Return the entries of `obsm` that could be a representation: those of numbers, and wider than a map."""
        own = [key for key, matrix in self.obsm.items() if numeric_width(matrix) > 3]
        return own + [f"{name}:{key}" for name, part in self.modalities.items() for key in part.serviceable_keys()]

    def map_keys(self) -> dict[str, str]:
        """Return the key of every 2-D or 3-D map, by its short name where that is free."""
        flat = [
            key for key, matrix in self.obsm.items() if numeric_width(matrix) in (2, 3) and not key.endswith(SHARES)
        ]
        names = {key: key.removeprefix("X_") for key in flat}
        return {key if name in self.obsm else name: key for key, name in names.items() if name != "spatial"}

    def key_for(self, use_rep: str | None, n_pcs: int | None) -> str | None:
        """Follow scanpy: `use_rep`, else `X` if it is narrow, else the PCA; None if that must be computed first."""
        if use_rep is not None:
            if (found := self.find(use_rep)) is None:
                layers = (LAYER_PREFIX + name for name in self.layers if name is not None)
                choices = dict.fromkeys([*self.obsm, *self.serviceable_keys(), *layers])
                raise missing_key(use_rep, "`adata.obsm` or `adata.layers`", choices)
            return found
        if n_pcs == 0 or (len(self.variables) <= _scanpy.default_n_pcs() and has_x(self._adata)):
            return "X"
        return next(iter(self.pca_keys()), None)

    def choose(self, use_rep: str | None, n_pcs: int | None) -> Representation:
        """Return what `key_for` names, or a new PCA. `n_pcs` does not cut `X` or a layer."""
        n_pcs = None if n_pcs is None else as_integer("n_pcs", n_pcs, 0)
        if (key := self.key_for(use_rep, n_pcs)) is None:
            return self._new_pca(n_pcs or _scanpy.default_n_pcs())
        whole = self.whole(key)
        return whole if whole.holds_variables else whole.first(n_pcs)

    def recorded(self, params: Mapping[str, Any]) -> Representation:
        """The inverse of `Representation.params`."""
        if self.find(key := str(params["use_rep"])) != key:
            raise missing_key(key, "`adata.obsm`, though the map was made from it", self.obsm)
        return self.whole(key).first(int(params["n_pcs"])).measured_by(str(params["metric"]))

    def whole(self, key: str) -> Representation:
        """Return all columns of what a key from `find` names."""
        matrix, variables = self._matrix(key)
        found = Representation(key, matrix, 0, variables=variables)
        return replace(found, n_columns=as_table(matrix, found.name).shape[1])

    def map(self, key: str, *, to_draw: bool = False) -> Representation:
        """Return an entry of `obsm` as it is drawn. Only one that need not be drawn may have any width."""
        matrix = as_table(self.obsm[key], f"`obsm[{key!r}]`")
        if (width := matrix.shape[1]) > 3 and key.lower().removeprefix("x_") == "pca":
            _scanpy.info(f"    judging {key!r} by its first two components, as it is drawn")
            width = 2
        if to_draw and width not in (2, 3):
            raise InputError(
                f"`obsm[{key!r}]` has {width} columns, and a map has 2 or 3. Name one of {list(self.map_keys())}."
            )
        return Representation(key, matrix, width)

    def _matrix(self, key: str) -> tuple[Any, pd.Index | None]:
        if key == "X":
            return self._x("no `X`"), self.variables
        if key in self.obsm:
            return self.obsm[key], None
        name, _, rest = key.partition(":")
        if name in self.modalities:
            return Catalog(_aligned(self._adata, name))._matrix(rest)
        return self.layers[key.removeprefix(LAYER_PREFIX)], self.variables

    def _x(self, lack: str) -> Any:
        if has_x(self._adata):
            return self._adata.X
        keys = ", ".join(map(repr, self.serviceable_keys() or self.obsm)) or "there is none yet"
        raise InputError(f"The {type(self._adata).__name__} has {lack}. Pass `use_rep` with a key of `obsm`: {keys}.")

    def _new_pca(self, n_comps: int) -> Representation:
        x, var = self._x("neither `X` nor a PCA"), self._adata.var
        chosen = _as_gene_mask(var["highly_variable"]) if "highly_variable" in var.columns else None
        scratch = AnnData(as_finite_matrix(x, "`X`"), var=None if chosen is None else {"highly_variable": chosen})
        others = "".join(f", or use_rep={key!r}" for key in self.serviceable_keys())
        warn(
            f"There is no PCA and `X` has {scratch.n_vars} variables, so `sc.pp.pca` runs first with its defaults. "
            f"To skip it, pass use_rep='X' for the variables themselves{others}."
        )
        n_genes = scratch.n_vars if chosen is None else int(chosen.sum())
        _scanpy.load().pp.pca(scratch, n_comps=min(n_comps, self.n_obs - 1, n_genes - 1))
        ((key, pca),) = scratch.obsm.items()  # scanpy's preset names it
        return Representation(key, pca, numeric_width(pca), new_pca=scratch)


def numeric_width(matrix: Any) -> int:
    """Return 0 for anything but a table of numbers, without reading the values."""
    if len(getattr(matrix, "shape", ())) != 2:
        return 0
    dtypes = dict(matrix.dtypes).values() if hasattr(matrix, "dtypes") else [getattr(matrix, "dtype", np.dtype(object))]
    return matrix.shape[1] if all(dtype.kind in "fiu" for dtype in dtypes) else 0


def _as_gene_mask(highly_variable: Any) -> np.ndarray:
    """Converters write this column as numbers or text, and an outer join leaves gaps in it."""
    column = pd.Series(np.asarray(highly_variable, object))
    words = column[column.notna()].astype(str).str.lower()
    chosen = words.isin(["true", "1", "1.0"])
    if not (chosen | words.isin(["false", "0", "0.0"])).all() or chosen.sum() < 2:
        raise InputError(
            "There is no PCA, and computing one needs `var['highly_variable']` to be True or False, and True for at "
            "least two genes. Run `sc.pp.highly_variable_genes` and `sc.pp.pca`, or pass `use_rep`."
        )
    return chosen.reindex(column.index, fill_value=False).to_numpy(bool)


def _aligned(mdata: Any, name: str) -> AnnData:
    part = mdata.mod[name]
    if part.obs_names.equals(mdata.obs_names):
        return part
    if not part.obs_names.is_unique or not mdata.obs_names.isin(part.obs_names).all():
        raise InputError(
            f"The modality {name!r} does not hold each cell of the MuData once. Run `muon.pp.intersect_obs`, "
            "or name a representation of all cells in `use_rep`."
        )
    return part[mdata.obs_names]
