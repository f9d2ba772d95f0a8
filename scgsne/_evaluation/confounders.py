"""Whether a donor, a depth or another column of the cells accounts for a split. Sets of cells are rows."""

import numpy as np
import pandas as pd

_SEEN_CELLS, _SEEN_SHARE = 3, 0.1  # of what the sample would give if the cells were spread evenly
_SOLE_SHARE, _SOLE_EXCESS = 0.9, 0.25  # and the share of the other cells that must come from other samples
_BINS = 10
# Of both sides, the share that the column alone places rightly. Uneven abundance among 32 donors gives up to 0.75.
_TELLING, _SUGGESTIVE = 0.85, 0.7
_MEDIATED = 0.5


def n_samples_seen(samples: pd.Categorical, cells: np.ndarray) -> int:
    counts, totals = _counts(samples, cells), _counts(samples, slice(None))
    expected = totals * counts.sum() / max(totals.sum(), 1)
    return int((counts >= np.maximum(np.minimum(_SEEN_CELLS, np.ceil(expected).clip(1)), _SEEN_SHARE * expected)).sum())


def sole_sample(samples: pd.Categorical, cells: np.ndarray) -> str:
    """Return the sample that nearly all of these cells come from, unless all other cells do too, or else ""."""
    counts = _counts(samples, cells)
    others, most = _counts(samples, slice(None)) - counts, counts.argmax()
    is_sole = counts[most] >= _SOLE_SHARE * len(cells) and others[most] < (1 - _SOLE_EXCESS) * others.sum()
    return str(samples.categories[most]) if is_sole else ""


def sample_table(samples: pd.Categorical, cells: np.ndarray, versus: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"cells": _counts(samples, cells), "versus": _counts(samples, versus)}, samples.categories)


def accounts_for(
    column: pd.Categorical | np.ndarray, cells: np.ndarray, versus: np.ndarray, places: np.ndarray
) -> bool:
    """Whether the column tells the sides apart by itself, or its slope within them explains most of the step between.

    `places` are those of `cells` and then of `versus`, along the axis that parts them.
    """
    rows = np.append(cells, versus)
    is_second = np.arange(len(rows)) >= len(cells)
    if isinstance(column, pd.Categorical):
        return _accuracy(column.codes[rows], is_second) >= _TELLING or bool(
            sole_sample(column[rows], np.arange(len(cells)))
        )
    known = pd.DataFrame({"value": column[rows], "place": places, "side": is_second}).dropna()
    if known["side"].nunique() < 2:
        return False
    sides = known.groupby("side")
    # Bins hold as much of one side as of the other, or a few cells would vanish among many.
    bounds = np.unique(sides["value"].quantile(np.linspace(0, 1, _BINS // 2 + 1)))
    accuracy = _accuracy(bounds.searchsorted(known["value"]), known["side"].to_numpy())
    within, step = known[["value", "place"]] - sides.transform("mean"), sides.mean().diff().iloc[1]
    slope = (within["value"] @ within["place"]) / (within["value"] @ within["value"] or 1)
    return bool(
        accuracy >= _TELLING or (accuracy >= _SUGGESTIVE and slope * step["value"] >= _MEDIATED * step["place"])
    )


def _accuracy(levels: np.ndarray, is_second: np.ndarray) -> float:
    """Guess each cell's side from the other cells at its level, and average the two sides' shares of right guesses."""
    counts = pd.crosstab(levels, is_second).to_numpy()
    sizes = counts.sum(axis=0)
    lead = (counts - 1) / np.maximum(sizes - 1, 1) - (counts / sizes)[:, ::-1]
    return float(((counts * (1 + np.sign(lead)) / 2).sum(axis=0) / sizes).mean())


def _counts(samples: pd.Categorical, cells: np.ndarray | slice) -> np.ndarray:
    return np.bincount(samples.codes[cells].astype(np.intp) + 1, minlength=len(samples.categories) + 1)[1:]
