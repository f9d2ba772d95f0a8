"""The verdict and the scores, for a reader who has no Python."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._evaluation.findings import LOW_LOCAL, misplaced_pairs
from .._evaluation.judge import BETTER
from .._evaluation.loop_search import LEAST_SUPPORT
from .evidence import Evidence, JudgedMap, Loops, Topology
from .findings import Kind, flagged_pairs, torn_groups
from .words import counted, listed, quoted

# Where a verdict turns from yes to partly, and from partly to no. These are conventions, which docs/report.md states.
_MISPLACED_SHARES = (0.02, 0.2)
_CORRELATIONS = (0.8, 0.6)
_SCORES = {
    "recall": (
        "Nearest cells kept",
        "The share of a cell's 10 nearest that are also its nearest on the map. Which cells those are is mostly noise "
        "in the data, so this ranks no maps.",
    ),
    "distance_correlation": ("Distances kept", "The rank correlation of the distances between cells."),
    "h0_correlation": ("Hierarchy kept", "Whether the same cells merge into clusters in the same order."),
    "betti_distance": (
        "Betti distance",
        "The area between the Betti curves below. It ignores which cells form a hole.",
    ),
    "wasserstein": ("Loop distance", "How far the map's loops are from the data's in when they open and close."),
    "rtd": ("Topology divergence (RTD)", "How differently the map and the data join up the same cells."),
}


@dataclass(frozen=True)
class Claim:
    mark: str  # "yes", "partly" or "no": whether this can be read from the map
    lead: str
    detail: str
    kind: Kind | None = None  # the findings behind it


@dataclass(frozen=True)
class Score:
    name: str
    meaning: str
    values: list[tuple[str, str]]  # the mean and its error, for each map and for chance
    best: int | None


def verdict(evidence: Evidence, place: int, kinds: dict[str, Kind], loops: Kind) -> list[Claim]:
    judged = evidence.maps[place]
    scores = None if evidence.topology is None else evidence.topology.summary.iloc[place]
    claims = [_neighborhoods(judged, kinds.get("strays")), _distances(judged, scores, kinds.get("distances"))]
    others = [
        _wholeness(judged, kinds.get("torn")),
        *_contacts(judged, kinds),
        *_loop_claims(evidence.loops, judged.key, loops, kinds.get("rings")),
    ]
    # Where the cells are misplaced wholesale, a check that finds no fault has only had nothing to hold on to.
    return claims + [claim for claim in others if claim.mark != "yes" or claims[0].mark != "no"]


def _neighborhoods(judged: JudgedMap, kind: Kind | None) -> Claim:
    share = float(np.mean(judged.local < LOW_LOCAL))
    amount = "None" if share == 0 else "Under 0.1%" if share < 0.001 else f"{share:.1%}"
    detail = f"{amount} of them lie far from their neighbours in the data."
    if share <= _MISPLACED_SHARES[0]:
        return Claim("yes", "Cells lie among their own kind.", detail, kind)
    if share <= _MISPLACED_SHARES[1]:
        return Claim("partly", "Some cells are misplaced.", detail, kind)
    return Claim("no", "Do not trust where a cell lies.", detail, kind)


def _distances(judged: JudgedMap, scores: pd.Series | None, kind: Kind | None) -> Claim:
    correlation = judged.global_.mean() if scores is None else scores["distance_correlation"]
    detail = f"Their correlation with the data's is {_rounded_down(correlation):.2f}."
    if wrong := len(misplaced_pairs(judged.pairs, judged.scale)):
        detail += (
            f" Of {counted(len(judged.pairs), 'pair')} of groups, {wrong:,} {_are(wrong)} far too close or too far."
        )
    if correlation >= _CORRELATIONS[0]:
        return Claim("yes", "Long distances can be read as a ranking.", detail, kind)
    if correlation >= _CORRELATIONS[1]:
        return Claim("partly", "Long distances are only a rough guide.", detail, kind)
    return Claim("no", "Do not read long distances.", detail, kind)


def _wholeness(judged: JudgedMap, kind: Kind | None) -> Claim:
    if len(torn := torn_groups(judged)):
        detail = f"The map tears {listed(map(quoted, torn.index), 3)} apart, where the data do not."
        return Claim("no", "Do not read every island as a subtype.", detail, kind)
    return Claim("yes", "No group is torn apart.", "")


def _contacts(judged: JudgedMap, kinds: dict[str, Kind]) -> list[Claim]:
    if len(judged.pairs) == 0:
        return []
    claims = []
    for column, lead, fault in (
        ("false_contact", "Do not read every contact as a transition.", "touch on the map, but not in the data"),
        ("false_gap", "Do not read every gap as a divide.", "are drawn apart, but touch in the data"),
    ):
        if len(pairs := flagged_pairs(judged, column)):
            worst = listed(map(quoted, pairs[["first", "second"]].iloc[0]))
            more = f" There are {len(pairs):,} such pairs." * (len(pairs) > 1)
            claims.append(Claim("no", lead, f"{worst} {fault}.{more}", kinds[column.removeprefix("false_") + "s"]))
    return claims or [Claim("yes", "No false contact or gap was found between groups.", "")]


def _loop_claims(loops: Loops | None, key: str, true: Kind, kind: Kind | None) -> list[Claim]:
    if loops is None:
        return []
    claims, is_kept = [], loops.kept[key] >= LEAST_SUPPORT
    if is_kept.any():
        claims.append(Claim("yes", "A loop of the data shows.", f"The map closes {_loop_names(is_kept)}.", true))
    if not is_kept.all():
        claims.append(
            Claim("no", "A loop of the data is lost.", f"The map does not close {_loop_names(~is_kept)}.", true)
        )
    if count := len(loops.artefacts[key]):
        detail = f"The map draws {counted(count, 'loop')} that the data do not have."
        claims.append(Claim("no", "Do not read every ring as a cycle.", detail, kind))
    return claims


def summary(evidence: Evidence) -> str:
    """Say what holds of every map, and where one is clearly the best."""
    best = None if evidence.topology is None else _best(evidence.topology, "distance_correlation", len(evidence.maps))
    praise = "" if best is None else f"{evidence.maps[best].name} keeps the truest long distances. "
    return f"{praise}On any map, the fine grain within a cluster is mostly noise."


def scores(topology: Topology, n_maps: int) -> list[Score]:
    table = topology.summary
    return [
        Score(
            name,
            meaning if score == "recall" else f"{meaning} {BETTER[score].capitalize()} is better.",
            [
                (f"{mean:.3f}", f"± {error:.3f}" if np.isfinite(error) else "")
                for mean, error in zip(table[score], table[f"{score}_se"], strict=True)
            ],
            None if score == "recall" else _best(topology, score, n_maps),
        )
        for score, (name, meaning) in _SCORES.items()
    ]


def _best(topology: Topology, score: str, n_maps: int) -> int | None:
    """Return the map that leads every other by more than two standard errors of the difference."""
    table = topology.summary[:n_maps]
    means, errors = table[score].to_numpy() * (1 if BETTER[score] == "higher" else -1), table[f"{score}_se"].to_numpy()
    best = int(np.argmax(means))
    leads = np.delete(means[best] - means > 2 * np.hypot(errors, errors[best]), best)
    return best if n_maps > 1 and leads.all() else None


def _loop_names(chosen: pd.Series) -> str:
    return listed(f"loop {number + 1}" for number in np.flatnonzero(chosen))


def _rounded_down(score: float) -> float:
    """A score just under a bound must not be shown as on it."""
    return np.floor(100 * score + 1e-9) / 100


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
