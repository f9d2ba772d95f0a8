"""The results of the checks, in sentences."""

import numpy as np
import pandas as pd

from .judge import BETTER
from .loop_search import LEAST_SUPPORT

_MOST_OF_A_KIND = 3
_NOTABLE_DISTORTION = 1  # twice or half as far
_NOTABLE_ERROR = 0.5  # of the median distance between groups
LOW_LOCAL = 0.1


def misplaced_pairs(pairs: pd.DataFrame, scale: float) -> pd.DataFrame:
    """Return the pairs whose distance is wrong both by a large factor and by a long way, the worst first."""
    error = (pairs["map_distance"] / scale - pairs["data_distance"]).abs()
    notable = (pairs["distortion"].abs() >= _NOTABLE_DISTORTION) & (
        error >= _NOTABLE_ERROR * pairs["data_distance"].median()
    )
    return pairs.loc[error[notable].sort_values(ascending=False).index]


def map_findings(groups: pd.DataFrame, pairs: pd.DataFrame, scale: float, local: np.ndarray) -> list[str]:
    torn = groups[groups["torn"]].sort_values("n_cells", ascending=False)
    contacts = pairs[pairs["false_contact"]].sort_values("distortion")
    gaps = pairs[pairs["false_gap"]].sort_values("distortion", ascending=False)
    kinds = {
        "torn groups": (
            torn[torn["n_pieces"] > 1],
            "{Index!r} is drawn in {n_pieces} pieces, but the data join pieces that the map parts.",
        ),
        "scattered groups": (
            torn[torn["n_pieces"] == 1],
            "{Index!r} is scattered: the map puts many of its cells far from their neighbours.",
        ),
        "false contacts": (contacts, "{first!r} and {second!r} touch on the map, but not in the data."),
        "false gaps": (gaps, "{first!r} and {second!r} touch in the data, but the map puts a wide gap between them."),
    }
    sentences = []
    for kind, (rows, sentence) in kinds.items():
        sentences += [sentence.format(**row._asdict()) for row in rows.head(_MOST_OF_A_KIND).itertuples()]
        if len(rows) > _MOST_OF_A_KIND:
            sentences.append(f"There are {len(rows)} {kind} in all.")
    for pair in misplaced_pairs(pairs, scale).head(_MOST_OF_A_KIND).itertuples():
        sentences.append(
            f"{pair.first!r} and {pair.second!r} are drawn too {'far apart' if pair.distortion > 0 else 'close'}: "
            f"at {2**pair.distortion:.2g} times their distance in the data."
        )
    sentences = sentences or ["No group is torn or misplaced, and there is no false contact or false gap."]
    if strays := int((local < LOW_LOCAL).sum()):
        sentences.append(
            f"Of {len(local):,} cells, {strays:,} lie far from their neighbours (a local score under {LOW_LOCAL})."
        )
    return sentences


def loop_findings(summary: pd.DataFrame, artefacts: pd.DataFrame) -> list[str]:
    sentences = [] if len(summary) else ["The data have no loop that resamples agree on."]
    for name, loop in summary.iterrows():
        sentences.append(f"{name} runs through {loop['n_cells']:,.0f} cells, in {loop['support']:.0%} of resamples.")
        sentences += [
            f"The map {column.removeprefix('kept_')!r} {'shows' if kept >= LEAST_SUPPORT else 'does not close'} "
            f"{name} (kept in {kept:.0%} of resamples)."
            for column, kept in loop.filter(regex="^kept_").items()
        ]
    return sentences + [
        f"The map {loop.basis!r} draws a loop through {loop.n_cells:,} cells that the data do not have."
        for loop in artefacts.itertuples()
    ]


def format_summary(summary: pd.DataFrame) -> str:
    """Return the scores as text, each with its standard error and under the direction that is better."""
    columns = {
        (score, f"{better} is better"): [
            f"{mean:.3f}" + (f" ± {error:.3f}" if np.isfinite(error) else "")
            for mean, error in zip(summary[score], summary[f"{score}_se"], strict=True)
        ]
        for score, better in BETTER.items()
    }
    return pd.DataFrame(columns, index=summary.index).to_string()
