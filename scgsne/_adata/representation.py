"""Which matrix stands for the cells, chosen as scanpy chooses it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._checks import as_finite_matrix, as_integer, as_points, as_table, in_memory
from .._core.distances import to_euclidean
from .._errors import InputError, missing_key, warn
from .keys import has_x
from .matrices import find_key, holds_variables, matrix_of, name_the_choices, pca_keys, require_key, serviceable_keys
from .output import Output


@dataclass(frozen=True)
class Representation:
    """The leading columns of `X`, a layer or an `obsm` entry. Nothing is read until `read`."""

    key: str
    matrix: Any
    n_columns: int
    metric: str = "euclidean"
    new_pca: AnnData | None = None  # stored only once the tool has succeeded
    holds_variables: bool = False  # `X` or a layer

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

    def measured_by(self, metric: str) -> Self:
        return replace(self, metric=metric)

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

    def add_new_pca(self, output: Output) -> None:
        output.new_pca = self.new_pca


def choose_representation(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> Representation:
    """Follow scanpy: `use_rep`, else `X` if it is narrow, else the PCA, computed if need be."""
    n_pcs = None if n_pcs is None else as_integer("n_pcs", n_pcs, 0)
    if (key := representation_key(adata, use_rep, n_pcs)) is not None:
        return named_representation(adata, key, None if holds_variables(adata, key) else n_pcs)
    if not has_x(adata):
        raise InputError(f"The {type(adata).__name__} has neither `X` nor a PCA. {name_the_choices(adata)}")
    pca = _compute_pca(adata, n_pcs or _scanpy.default_n_pcs())
    return replace(named_representation(pca, pca_keys(pca)[0], None), new_pca=pca)  # scanpy's preset names it


def representation_key(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> str | None:
    """Return the key of a matrix; None if scanpy would run a PCA first."""
    if use_rep is not None:
        return require_key(adata, use_rep)
    if n_pcs == 0 or (adata.n_vars <= _scanpy.default_n_pcs() and has_x(adata)):
        return "X"
    return next(iter(pca_keys(adata)), None)


def named_representation(adata: AnnData, key: str, n_columns: int | None) -> Representation:
    whole = Representation(key, matrix_of(adata, key), 0, holds_variables=holds_variables(adata, key))
    width = as_table(whole.matrix, whole.name).shape[1]
    if n_columns is not None and n_columns > width:
        raise InputError(
            f"{whole.name} has {width} columns, and {n_columns} are needed. Lower `n_pcs` or compute more."
        )
    return replace(whole, n_columns=n_columns or width)


def recorded_representation(adata: AnnData, params: Mapping[str, Any]) -> Representation:
    """The inverse of `Representation.params`."""
    if find_key(adata, key := str(params["use_rep"])) != key:
        raise missing_key(key, "`adata.obsm`, though the map was made from it", adata.obsm)
    return named_representation(adata, key, int(params["n_pcs"])).measured_by(str(params["metric"]))


def _compute_pca(adata: AnnData, n_comps: int) -> AnnData:
    chosen = _highly_variable(adata) if "highly_variable" in adata.var else None
    scratch = AnnData(as_finite_matrix(adata.X, "`X`"), var=None if chosen is None else {"highly_variable": chosen})
    others = "".join(f", or use_rep={key!r}" for key in serviceable_keys(adata))
    warn(
        f"There is no PCA and `X` has {adata.n_vars} variables, so `sc.pp.pca` runs first with its defaults. "
        f"To skip it, pass use_rep='X' for the variables themselves{others}."
    )
    n_genes = adata.n_vars if chosen is None else int(chosen.sum())
    _scanpy.load().pp.pca(scratch, n_comps=min(n_comps, adata.n_obs - 1, n_genes - 1))
    return scratch


def _highly_variable(adata: AnnData) -> np.ndarray:
    """Converters write this column as numbers or text, and an outer join leaves gaps in it."""
    column = pd.Series(np.asarray(adata.var["highly_variable"], object))
    words = column[column.notna()].astype(str).str.lower()
    chosen = words.isin(["true", "1", "1.0"])
    if not (chosen | words.isin(["false", "0", "0.0"])).all() or chosen.sum() < 2:
        raise InputError(
            "There is no PCA, and computing one needs `var['highly_variable']` to be True or False, and True for at "
            "least two genes. Run `sc.pp.highly_variable_genes` and `sc.pp.pca`, or pass `use_rep`."
        )
    return chosen.reindex(column.index, fill_value=False).to_numpy(bool)
