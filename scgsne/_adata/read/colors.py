"""A column of `obs` or a gene, as values to colour cells by, and the colours that `uns` keeps for a column."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted
from scipy import sparse

from ..._checks import in_memory
from ..._errors import InputError, MissingKeyError, missing_key
from .. import has_x, modalities
from ..accessors import plain_key


@dataclass(frozen=True)
class GeneSource:
    """Where genes are looked up, by the names that scanpy's plots give these options."""

    gene_symbols: str | None = None
    layer: str | None = None
    use_raw: bool | None = None


@dataclass(frozen=True)
class Coloring:
    values: Any  # a Categorical, or floats with NaN for what is missing
    stored_colors: list[Any] | None = None  # from `uns`, one for each category; None where a dict lacks the label
    is_gene: bool = False
    home: tuple[Any, str] | None = field(default=None, repr=False, compare=False)  # the AnnData and its column

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.values, pd.Categorical)


def color_names(color: Any, columns: Container[str]) -> list[Any]:
    """Return one name or several as a list. As in scanpy, None stands for no colour."""
    names = color if isinstance(color, Iterable) and not isinstance(color, str) else [color]
    return [plain_key(name, "obs", columns) for name in names]


def read_coloring(adata: Any, name: str, genes: GeneSource) -> Coloring:
    """A column wins over a gene of its name. In a MuData, `name` may be a modality's, with or without its prefix."""
    if not isinstance(name, str):
        raise InputError(f"A colour must be the name of a gene or of a column of `obs`, not {name!r}.")
    parts = modalities(adata)
    prefix, _, rest = name.partition(":")
    places = [(parts[prefix], rest)] if prefix in parts else [(part, name) for part in parts.values() or [adata]]
    if name in adata.obs.columns and not (prefix in parts and _is_pulled(adata, name, parts[prefix], rest)):
        return replace(_column(in_memory(adata.obs)[name], _palettes(adata, name, places)), home=(adata, name))
    for part, feature in places:
        if feature in part.obs.columns:
            own = _column(in_memory(part.obs)[feature], _palettes(part, feature, [(adata, name)]))
            values = _for_cells(pd.Series(own.values, part.obs_names), adata).values
            return replace(own, values=values, home=(part, feature))
        if (gene := _gene(part, feature, genes)) is not None:
            return Coloring(_for_cells(gene, adata).to_numpy(), is_gene=True)
    for part, feature in places:
        for column, entries in in_memory(part.var).select_dtypes(exclude="number").items():
            if (entries.astype(object) == feature).any() and column != genes.gene_symbols:
                raise MissingKeyError(f"{name!r} names a gene only in `var[{column!r}]`. Pass gene_symbols={column!r}.")
    raise missing_key(name, "the genes or `obs`", adata.obs.columns)


def keep_colors(coloring: Coloring, colors: list[str], *, overwrite: bool) -> None:
    """Leave colours in `uns`, as scanpy does, so that later plots agree with this one.

    As in scanpy, a column of text becomes categorical: only then does a subset drop the colours of the labels it lacks.
    """
    if coloring.home is None or coloring.home[0].is_view:
        return
    adata, name = coloring.home
    key = f"{name}_colors"
    if isinstance(stored := _unwrapped(adata.uns.get(key)), Mapping) and not overwrite:
        known = set(map(str, stored))
        named = zip(map(str, coloring.values.categories), colors, strict=True)
        added = {label: color for label, color in named if label not in known and "/" not in label}  # no file takes "/"
        adata.uns[key] = {**stored, **added}
        return
    if overwrite or coloring.stored_colors is None or len(colors) != len(adata.uns.get(key, ())):
        adata.uns[key] = colors  # a subset would drop a list that is too long
    if isinstance(adata.obs, pd.DataFrame) and pd.api.types.infer_dtype(adata.obs[name]) == "string":
        adata.obs[name] = _labels(adata.obs[name])


def _is_pulled(mdata: Any, name: str, part: Any, column: str) -> bool:
    """Tell a MuData's copy of a modality's column. Only the modality keeps its colours in step with a subset."""
    if f"{name}_colors" in mdata.uns or column not in part.obs.columns or not part.obs_names.is_unique:
        return False
    own, copy = (_column(values, []) for values in (_for_cells(part.obs[column], mdata), mdata.obs[name]))
    if not (own.is_categorical and copy.is_categorical):
        return False
    first, second = own.values.remove_unused_categories(), copy.values.remove_unused_categories()
    return list(first.categories) == list(second.categories) and np.array_equal(first.codes, second.codes)


def _palettes(adata: Any, name: str, others: list[tuple[Any, str]]) -> list[Any]:
    return [holder.uns.get(f"{column}_colors") for holder, column in [(adata, name), *others]]


def _for_cells(values: pd.Series, adata: Any) -> pd.Series:
    return values if values.index.equals(adata.obs_names) else values.reindex(adata.obs_names)


def _column(column: pd.Series, palettes: list[Any]) -> Coloring:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return Coloring(column.to_numpy(np.float64, na_value=np.nan))
    labels = _labels(column)
    return Coloring(labels, next(filter(None, (_by_label(palette, labels.categories) for palette in palettes)), None))


def _labels(column: pd.Series) -> pd.Categorical:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column)
    texts = column.astype(str).astype(object).where(column.notna())
    is_flag = pd.api.types.infer_dtype(column) == "boolean"  # True keeps its colour where no cell is False
    return pd.Categorical(texts, ["False", "True"] if is_flag else natsorted(texts.dropna().unique()))  # as anndata's


def _unwrapped(palette: Any) -> Any:
    """In a subset, anndata puts a dict of colours into an array."""
    is_wrapped = isinstance(palette, np.ndarray) and palette.shape == (1,) and isinstance(palette[0], Mapping)
    return palette[0] if is_wrapped else palette


def _by_label(palette: Any, labels: pd.Index) -> list[Any] | None:
    if isinstance(palette := _unwrapped(palette), Mapping):
        named = {str(label): color for label, color in palette.items()}
        return [named.get(str(label)) for label in labels]
    is_list = isinstance(palette, list | tuple) or np.ndim(palette) > 0
    return list(palette)[: len(labels)] if is_list and len(palette) >= len(labels) else None


def _gene(adata: Any, name: str, genes: GeneSource) -> pd.Series | None:
    """As in scanpy, `raw` comes first unless a layer is named."""
    if genes.use_raw and (adata.raw is None or genes.layer is not None):
        raise InputError("use_raw=True needs `adata.raw`, and no `layer`. Leave one of them out.")
    holders = [adata.raw] if adata.raw is not None and genes.layer is None and genes.use_raw is not False else []
    holders += [] if genes.use_raw else [adata]
    for holder in holders:
        if len(found := _gene_columns(adata, holder, name, genes.gene_symbols)) > 1:
            raise InputError(
                f"{len(found)} genes are called {name!r}. Call `.var_names_make_unique()`, or choose another."
            )
        if len(found):
            column = in_memory(_matrix(adata, holder, genes.layer)[:, [int(found[0])]])
            column = column.toarray() if sparse.issparse(column) else column
            return pd.Series(np.asarray(column, np.float64).ravel(), adata.obs_names)
    return None


def _gene_columns(adata: Any, holder: Any, name: str, gene_symbols: str | None) -> np.ndarray:
    if gene_symbols is None or (holder.var_names == name).any():
        return np.flatnonzero(holder.var_names == name)
    var = in_memory(holder.var if gene_symbols in holder.var.columns else adata.var)
    if gene_symbols not in var:
        raise missing_key(gene_symbols, "`adata.var`", var.columns)
    return np.flatnonzero(holder.var_names.isin(var.index[var[gene_symbols].astype(object).isin([name])]))


def _matrix(adata: Any, holder: Any, layer: str | None) -> Any:
    if layer is not None:
        if layer not in adata.layers:
            raise missing_key(layer, "`adata.layers`", filter(None, adata.layers))
        return adata.layers[layer]
    if holder is adata and not has_x(adata):
        raise InputError("The AnnData has no `X` to read genes from. Colour by a column of `obs`.")
    return holder.X
