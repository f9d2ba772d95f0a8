"""The genes that tell two sets of cells apart. The sets were chosen by looking, so a p-value would mean nothing."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from .._fast.runtime.workers import blocks
from .._fast.sampling import sample_cells, stream

_MOST_CELLS = 500  # of each side, which gives an AUC to within 0.02
_EACH_WAY = 10
_BLOCK_GENES = 1000

Expression = Callable[[np.ndarray], pd.DataFrame]  # from rows in increasing order to a column a gene


def telling_genes(expression: Expression, cells: np.ndarray, versus: np.ndarray, seed: int) -> pd.DataFrame:
    """Return the genes that are most surely higher in `cells`, and then those that are lower. Sets are masks."""
    rng, sides = stream(seed, "genes"), (np.flatnonzero(cells), np.flatnonzero(versus))
    rows = np.sort(np.concatenate([side[sample_cells(len(side), _MOST_CELLS, rng)] for side in sides]))
    table = expression(rows)
    table = table.loc[:, np.ptp(table.to_numpy(), axis=0) > 0]
    own, other = table.to_numpy()[cells[rows]], table.to_numpy()[versus[rows]]
    wins = [
        mannwhitneyu(own[:, some], other[:, some], method="asymptotic")[0]
        for some in blocks(table.shape[1], _BLOCK_GENES)
    ]
    columns = {
        "auc": np.concatenate([[], *wins]) / (len(own) * len(other)),
        "mean_cells": own.mean(axis=0, dtype=float),
        "mean_versus": other.mean(axis=0, dtype=float),
    }
    genes = pd.DataFrame(columns, table.columns)
    genes = genes.iloc[np.lexsort([genes["mean_versus"] - genes["mean_cells"], -genes["auc"]])]
    return pd.concat([genes.query("auc > 0.5").head(_EACH_WAY), genes.query("auc < 0.5")[::-1].head(_EACH_WAY)])
