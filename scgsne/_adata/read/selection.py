"""What a user points at: sets of cells, the columns that might account for them, and their genes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import infer_dtype, is_bool_dtype, is_list_like, is_numeric_dtype
from scipy import sparse

from ..._checks import in_memory
from ..._errors import InputError, missing_key
from .. import has_x, is_mudata
from ..accessors import plain_key
from .colors import GeneSource
from .maps import read_groups
from .source import Source

_MOST_LISTED = 30
_TARGET_SUM = 10_000


def read_samples(obs: pd.DataFrame, key: Any, rows: np.ndarray | None = None) -> pd.Categorical:
    if not isinstance(key, str) or key not in obs:
        raise missing_key(key, "`adata.obs`", obs.columns)
    column = in_memory(obs)[key].iloc[slice(None) if rows is None else rows]
    if not 0 < (count := column.nunique()) <= len(column) / 2:
        raise InputError(
            f"`obs[{key!r}]` has {count:,} different values among {len(column):,} cells. "
            "`sample_key` must name a column of donors or samples."
        )
    return read_groups(obs, key, rows, count)


def plain_neighbors(source: Source) -> np.ndarray | None:
    """Return the whole columns of the stored graph, if it has what a search of the representation would find."""
    graph, edges = source.graph, source.edges
    if graph is None or edges is None or graph.integration or graph.is_precomputed or source.warning:
        return None
    is_alike = graph.metric == source.representation.metric
    return edges.indices[:, np.isfinite(edges.lengths).all(axis=0)] if is_alike else None


def read_column(obs: pd.DataFrame, key: Any) -> pd.Categorical | np.ndarray:
    """Return numbers as floats, and anything else as labels."""
    if not isinstance(key, str) or key not in obs:
        raise missing_key(key, "`adata.obs`", obs.columns)
    column = in_memory(obs)[key]
    if is_numeric_dtype(column) and not is_bool_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
    return pd.Categorical(column)


def read_selection(adata: AnnData, chosen: Any, option: str, least: int) -> tuple[np.ndarray, str]:
    """Return a mask, and what to call its cells, or ""."""
    obs, name = in_memory(adata.obs), ""
    is_pair = isinstance(chosen, tuple) and len(chosen) == 2 and not isinstance(chosen[0], bool | np.bool_)
    if is_pair:
        mask, name = _with_values(obs, plain_key(chosen[0], "obs", obs.columns), chosen[1])
    elif isinstance(chosen, str):
        if chosen not in obs:
            raise missing_key(chosen, "`adata.obs`", obs.columns)
        mask, name = _as_mask(obs[chosen], obs.index, option), repr(chosen)
    else:
        mask = _as_mask(chosen, obs.index, option)
    if (count := int(mask.sum())) < least:
        raise InputError(
            f"`{option}` selects {count or 'no'} cell{'s' * (count != 1)}, and at least {least} are needed."
        )
    return mask, name


def _with_values(obs: pd.DataFrame, key: Any, wanted: Any) -> tuple[np.ndarray, str]:
    """Values are compared as text, so that 3 finds Leiden's cluster "3"."""
    labels = read_groups(obs, key, None, len(obs))
    values = [str(value) for value in (wanted if is_list_like(wanted) else [wanted])]
    for value in values:
        if value not in labels.categories:
            present = ", ".join(
                [*map(repr, labels.categories[:_MOST_LISTED]), *["…"] * (len(labels.categories) > _MOST_LISTED)]
            )
            raise InputError(f"No cell has the value {value!r} in `obs[{key!r}]`. Its values are {present}.")
    return np.asarray(labels.isin(values)), ", ".join(map(repr, values))


def _as_mask(chosen: Any, names: pd.Index, option: str) -> np.ndarray:
    forms = "a boolean array, a list of cell names, or a pair such as ('leiden', '3')"
    if not is_list_like(chosen) or np.ndim(chosen) > 1:
        raise InputError(f"`{option}` must be {forms}.")
    values = chosen if isinstance(chosen, pd.Series) else pd.Series(list(chosen))
    if values.empty:
        return np.zeros(len(names), bool)
    if infer_dtype(values) == "boolean":
        if len(values) != len(names):
            raise InputError(
                f"`{option}` has {len(values):,} values, and a mask needs one for each of {len(names):,} cells."
            )
        if not values.index.equals(names) and names.is_unique and names.isin(values.index).all():
            values = values[names]  # as pandas aligns a mask
        return values.to_numpy(bool, na_value=False)
    if infer_dtype(values) != "string":
        raise InputError(f"`{option}` must be {forms}. For row numbers, pass `adata.obs_names[rows]`.")
    if len(unknown := values[~values.isin(names)]):
        raise InputError(
            f"{len(unknown):,} names in `{option}` are no cell's, such as {unknown.iloc[0]!r}. Pass {forms}."
        )
    if names[mask := names.isin(values)].has_duplicates:
        raise InputError(
            f"Names in `{option}` belong to several cells. Call `.obs_names_make_unique()`, or pass a mask."
        )
    return mask


def expression_reader(adata: AnnData, genes: GeneSource) -> Callable[[np.ndarray], pd.DataFrame] | None:
    """Return a function from rows to their expression, or None if there is none. As in scanpy, `raw` comes first."""
    raw = None if is_mudata(adata) else adata.raw
    if genes.use_raw and (raw is None or genes.layer is not None):
        raise InputError("use_raw=True needs `adata.raw`, and no `layer`. Leave one of them out.")
    holder: Any = adata if raw is None or genes.layer is not None or genes.use_raw is False else raw
    if genes.layer is not None and genes.layer not in (
        layers := [] if is_mudata(adata) else list(filter(None, adata.layers))
    ):
        raise missing_key(genes.layer, "`adata.layers`", layers)
    if genes.layer is None and holder is adata and not has_x(adata):
        return None
    names = holder.var_names
    if genes.gene_symbols is not None:
        var = in_memory(holder.var if genes.gene_symbols in holder.var.columns else adata.var)
        if genes.gene_symbols not in var:
            raise missing_key(genes.gene_symbols, "`adata.var`", var.columns)
        symbols = var[genes.gene_symbols].astype(object)
        symbols = symbols if var.index.equals(names) else symbols.reindex(names)
        names = pd.Index(np.where(symbols.isna(), names, symbols))

    def read(rows: np.ndarray) -> pd.DataFrame:
        values = in_memory((holder.X if genes.layer is None else holder.layers[genes.layer])[rows])
        values = np.nan_to_num(np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32))
        if values.min() >= 0 and np.array_equal(
            values, values.round()
        ):  # counts, in which a deeper cell has more of all
            values = np.log1p(values * (_TARGET_SUM / values.sum(axis=1, keepdims=True).clip(1)))
        return pd.DataFrame(values, columns=names, copy=False)

    return read
