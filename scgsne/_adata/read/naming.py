"""What the user calls a set of cells."""

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import is_numeric_dtype

from ..._checks import in_memory

_MOST_NAMED = 5


def name_cells(adata: AnnData, chosen: np.ndarray, among: np.ndarray) -> str:
    """Name the groups of `obs` that match the chosen cells best, or else one of the cells. Both are masks."""
    best, words = 0.5, f"such as {str(adata.obs_names[int(np.argmax(chosen))])!r}"
    for column, values in in_memory(adata.obs)[among].items():
        if is_numeric_dtype(values):
            continue
        groups = pd.Series(chosen[among]).groupby(values.astype(str).to_numpy()).agg(["sum", "size"])
        groups = groups[2 * groups["sum"] > groups["size"]].nlargest(_MOST_NAMED, "sum")
        if (overlap := 2 * groups["sum"].sum() / (groups["size"].sum() + chosen.sum())) > best:
            best, words = overlap, f"mostly {', '.join(map(repr, groups.index))} in `obs[{column!r}]`"
    return words
