"""What a user points at: sets of cells, the columns that might account for them, and their genes."""

from typing import Any

import numpy as np
import pandas as pd

from ..._checks import in_memory
from ..._errors import InputError, missing_key
from .maps import read_groups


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
