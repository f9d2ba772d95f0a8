"""The results of the checks, in sentences."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .check import MapCheck
from .judge import BETTER
from .loop_search import LEAST_SUPPORT

_MOST_OF_A_KIND = 3
_NOTABLE_DISTORTION = 1  # twice or half as far
_NOTABLE_ERROR = 0.5  # of the median distance between groups
_NOTABLE_MIXING = 0.02
LOW_LOCAL = 0.1


def misplaced_pairs(pairs: pd.DataFrame, scale: float) -> pd.DataFrame:
    """Return the pairs whose distance is wrong both by a large factor and by a long way, the worst first."""
    error = (pairs["map_distance"] / scale - pairs["data_distance"]).abs()
    notable = (pairs["distortion"].abs() >= _NOTABLE_DISTORTION) & (
        error >= _NOTABLE_ERROR * pairs["data_distance"].median()
    )
    return pairs.loc[error[notable].sort_values(ascending=False).index]


def island_sentence(island: Any) -> str:
    """`island` is a row of the table, from `itertuples`."""
    subject = f"{_spoken(island.Index)} ({island.n_cells:,} cells{island.groups and ': ' + island.groups})"
    partner = _spoken(island.joined_to).lower()
    return {
        "real": f"{subject} is real: its cells stand apart in the data too.",
        "false": f"{subject} is false: in the data no gap parts its cells from those of {partner}.",
        "unclear": f"{subject} is unclear: the data neither part its cells clearly from {partner}, nor join them.",
    }[island.verdict]


def bridge_sentence(bridge: Any) -> str:
    """`bridge` is a row of the table, from `itertuples`."""
    sides = list(dict.fromkeys(repr(name) for name in (bridge.first, bridge.second) if name))
    where = ["", ", within {}", ", between {} and {}"][len(sides)].format(*sides)
    subject = f"{_spoken(bridge.Index)} ({bridge.n_cells:,} cells{where})"
    return {
        "real": f"{subject} is real: its two sides are neighbours in the data too.",
        "false": f"{subject} is false: its two sides touch on the map, but not in the data.",
        "unclear": f"{subject} is unclear: too few cells touch there to tell.",
    }[bridge.verdict]


def _spoken(name: str) -> str:
    """Turn "island3" into "Island 3"."""
    return re.sub(r"(\d+)", r" \1", name).capitalize()


def map_findings(check: MapCheck) -> list[str]:
    islands, bridges, pairs = check.islands, check.bridges, check.pairs
    torn = check.groups[check.groups["torn"]].sort_values("n_cells", ascending=False)
    kinds: dict[str, tuple[pd.DataFrame, Callable[[Any], str]]] = {
        "false island": (islands[islands["verdict"] == "false"], island_sentence),
        "false bridge": (bridges[bridges["verdict"] == "false"], bridge_sentence),
        "torn group": (torn, _tear_sentence),
        "false gap": (pairs[pairs["false_gap"]].sort_values("distortion", ascending=False), _gap_sentence),
        "wrong distance": (misplaced_pairs(pairs, check.scale), _distance_sentence),
    }
    is_faultless = all(rows.empty for rows, _ in kinds.values())
    sentences = ["No group is torn or misplaced, and no island, bridge or gap was found false."] * is_faultless
    kinds["unclear island"] = islands[islands["verdict"] == "unclear"], island_sentence
    if "one_sample" in islands:
        kinds["one-sample island"] = islands[islands["one_sample"] != ""], _sample_sentence
    for kind, (rows, sentence) in kinds.items():
        sentences += map(sentence, rows.head(_MOST_OF_A_KIND).itertuples())
        if (more := len(rows) - _MOST_OF_A_KIND) > 0:
            sentences.append(f"There are {more:,} more {kind}s." if more > 1 else f"There is 1 more {kind}.")
    if check.among_strangers >= _NOTABLE_MIXING:
        sentences.append(
            f"{check.among_strangers:.0%} of the cells are drawn among cells that the data keep apart from them."
        )
    if strays := int((check.local < LOW_LOCAL).sum()):
        n_cells, (verb, whose) = len(check.local), ("lies", "its") if strays == 1 else ("lie", "their")
        sentences.append(
            f"Of {n_cells:,} cells, {strays:,} {verb} far from {whose} neighbours (a local score under {LOW_LOCAL})."
        )
    return sentences


def _tear_sentence(group: Any) -> str:
    if group.n_pieces > 1:
        return f"{group.Index!r} is drawn in {group.n_pieces} pieces, but the data join pieces that the map parts."
    return f"{group.Index!r} is scattered: the map puts many of its cells far from their neighbours."


def _gap_sentence(pair: Any) -> str:
    return f"{pair.first!r} and {pair.second!r} touch in the data, but the map puts a wide gap between them."


def _distance_sentence(pair: Any) -> str:
    return (
        f"{pair.first!r} and {pair.second!r} are drawn too {'far apart' if pair.distortion > 0 else 'close'}: "
        f"at {2**pair.distortion:.2g} times their distance in the data."
    )


def _sample_sentence(island: Any) -> str:
    return (
        f"{_spoken(island.Index)} ({island.n_cells:,} cells) comes almost wholly from the sample {island.one_sample!r}."
    )


def loop_findings(summary: pd.DataFrame, unclear: pd.DataFrame, artefacts: pd.DataFrame) -> list[str]:
    sentences = [] if len(summary) or len(unclear) else ["The data have no loop that resamples agree on."]
    sentences += [
        f"{n_cells:,} cells stand in a ring of separate clusters, so it is unclear whether they form a cycle."
        for n_cells in unclear["n_cells"]
    ]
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
        if score in summary
    }
    return pd.DataFrame(columns, index=summary.index).to_string()
