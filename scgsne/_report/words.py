"""The verdict, the findings and the scores, for a reader who has no Python."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.findings import LOW_LOCAL, misplaced_pairs
from .._evaluation.judge import BETTER
from .._evaluation.loop_search import LEAST_SUPPORT
from .evidence import Evidence, JudgedMap, Loops, Topology

# Where a verdict turns from yes to partly, and from partly to no. These are conventions, which docs/report.md states.
_MISPLACED_SHARES = (0.02, 0.2)
_RECALLS = (0.5, 0.2)
_CORRELATIONS = (0.8, 0.6)
_MOST_FINDINGS = 60  # of one kind
_SCORES = {
    "recall": ("Neighbours kept", "The share of a cell's 10 nearest neighbours that are also its nearest on the map."),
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


@dataclass(frozen=True)
class Finding:
    label: str
    note: str  # shown beside its cells
    shows: dict[str, Any]  # what `showFinding` in main.js takes


@dataclass(frozen=True)
class Kind:
    title: str
    meaning: str
    findings: list[Finding]


@dataclass(frozen=True)
class Score:
    name: str
    meaning: str
    values: list[tuple[str, str]]  # the mean and its error, for each map and baseline
    best: int | None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[str], most: int | None = None) -> str:
    items = list(items)
    if most is not None and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def verdict(evidence: Evidence, place: int) -> list[Claim]:
    judged = evidence.maps[place]
    scores = None if evidence.topology is None else evidence.topology.summary.iloc[place]
    claims = [
        _neighborhoods(judged),
        *([] if scores is None else [_detail(scores["recall"])]),
        _distances(judged, scores),
    ]
    others = [_wholeness(judged), *_contacts(judged), *_loop_claims(evidence.loops, judged.key)]
    # Where the cells are misplaced wholesale, a check that finds no fault has only had nothing to hold on to.
    return claims + [claim for claim in others if claim.mark != "yes" or claims[0].mark != "no"]


def _neighborhoods(judged: JudgedMap) -> Claim:
    share = float(np.mean(judged.local < LOW_LOCAL))
    amount = "None" if share == 0 else "Under 0.1%" if share < 0.001 else f"{share:.1%}"
    detail = f"{amount} of them lie far from their neighbours in the data."
    if share <= _MISPLACED_SHARES[0]:
        return Claim("yes", "Cells lie among their own kind.", detail)
    if share <= _MISPLACED_SHARES[1]:
        return Claim("partly", "Some cells are misplaced.", detail)
    return Claim("no", "Do not trust where a cell lies.", detail)


def _detail(recall: float) -> Claim:
    detail = f"The map keeps {_rounded_down(recall):.0%} of each cell's 10 nearest neighbours beside it."
    if recall >= _RECALLS[0]:
        return Claim("yes", "Fine detail can be read.", detail)
    if recall >= _RECALLS[1]:
        return Claim("partly", "Fine detail is only a rough guide.", detail)
    return Claim("no", "Do not read fine detail.", detail)


def _distances(judged: JudgedMap, scores: pd.Series | None) -> Claim:
    correlation = judged.global_.mean() if scores is None else scores["distance_correlation"]
    detail = f"Their correlation with the data's is {_rounded_down(correlation):.2f}."
    if wrong := len(misplaced_pairs(judged.pairs, judged.scale)):
        detail += (
            f" Of {counted(len(judged.pairs), 'pair')} of groups, {wrong:,} {_are(wrong)} far too close or too far."
        )
    if correlation >= _CORRELATIONS[0]:
        return Claim("yes", "Long distances can be read as a ranking.", detail)
    if correlation >= _CORRELATIONS[1]:
        return Claim("partly", "Long distances are only a rough guide.", detail)
    return Claim("no", "Do not read long distances.", detail)


def _wholeness(judged: JudgedMap) -> Claim:
    if len(torn := _torn(judged)):
        detail = f"The map tears {listed(map(_quoted, torn.index), 3)} apart, where the data do not."
        return Claim("no", "Do not read every island as a subtype.", detail)
    return Claim("yes", "No group is torn apart.", "")


def _contacts(judged: JudgedMap) -> list[Claim]:
    if len(judged.pairs) == 0:
        return []
    claims = []
    for column, lead, fault in (
        ("false_contact", "Do not read every contact as a transition.", "touch on the map, but not in the data"),
        ("false_gap", "Do not read every gap as a divide.", "are drawn apart, but touch in the data"),
    ):
        if len(pairs := _flagged(judged, column)):
            worst = listed(map(_quoted, pairs[["first", "second"]].iloc[0]))
            more = f" There are {len(pairs):,} such pairs." * (len(pairs) > 1)
            claims.append(Claim("no", lead, f"{worst} {fault}.{more}"))
    return claims or [Claim("yes", "No false contact or gap was found between groups.", "")]


def _loop_claims(loops: Loops | None, key: str) -> list[Claim]:
    if loops is None:
        return []
    claims, is_kept = [], loops.kept[key] >= LEAST_SUPPORT
    if is_kept.any():
        claims.append(Claim("yes", "A loop of the data shows.", f"The map closes {_loop_names(is_kept)}."))
    if not is_kept.all():
        claims.append(Claim("no", "A loop of the data is lost.", f"The map does not close {_loop_names(~is_kept)}."))
    if count := len(loops.artefacts[key]):
        detail = f"The map draws {counted(count, 'loop')} that the data do not have."
        claims.append(Claim("no", "Do not read every ring as a cycle.", detail))
    return claims


def comparison(evidence: Evidence) -> str:
    """Say which map keeps the most neighbours, and which the distances."""
    if evidence.topology is None or len(evidence.maps) < 2:
        return ""
    praises: dict[str, list[str]] = {}
    for score, praise in (
        ("recall", "the most neighbours"),
        ("distance_correlation", "the truest long distances"),
    ):
        best = _best(evidence.topology, score, len(evidence.maps))
        praises.setdefault("No one map clearly" if best is None else evidence.maps[best].name, []).append(praise)
    return " ".join(f"{name} keeps {listed(kept)}." for name, kept in praises.items())


def map_findings(evidence: Evidence, place: int, local_coloring: int) -> list[Kind]:
    judged = evidence.maps[place]
    torn = []
    for name, pieces in _torn(judged)["n_pieces"].items():
        state = f"in {pieces} pieces" if pieces > 1 else "scattered"
        shows = {"codes": [int(judged.groups.index.get_loc(name))], "map": place}
        torn.append(Finding(f"{name}, {state}", f"On {judged.name}, {_quoted(name)} is {state}.", shows))
    paths = [] if evidence.loops is None else evidence.loops.artefacts[judged.key]
    rings = [
        Finding(f"Ring {number}", f"They lie along a false ring on {judged.name}.", {"map": place, "path": path})
        for number, path in enumerate((framed(path, judged.embedding).round(4).tolist() for path in paths), 1)
    ]
    strays = []
    if count := int(np.sum(judged.local < LOW_LOCAL)):
        shows = {"coloring": local_coloring, "below": LOW_LOCAL, "map": place}
        strays.append(Finding(counted(count, "cell"), f"{judged.name} puts them far from their neighbours.", shows))

    def of_pairs(pairs: pd.DataFrame, fault: str | None = None) -> list[Finding]:
        return [pair_finding(judged, place, pair, fault) for pair in pairs.itertuples()]

    kinds = [
        ("Torn groups", "The data join pieces that the map parts.", torn),
        (
            "False contacts",
            "These touch on the map, but not in the data.",
            of_pairs(_flagged(judged, "false_contact"), "touch, but not in the data"),
        ),
        (
            "False gaps",
            "These touch in the data, but the map puts a wide gap between them.",
            of_pairs(_flagged(judged, "false_gap"), "lie apart, but touch in the data"),
        ),
        (
            "Wrong distances",
            "These are drawn at under half, or over twice, their distance in the data.",
            of_pairs(misplaced_pairs(judged.pairs, judged.scale)),
        ),
        ("False loops", "The map draws a ring that the data do not have.", rings),
        ("Misplaced cells", "These lie far from their true neighbours.", strays),
    ]
    worst = f" The worst {_MOST_FINDINGS} of {{:,}} are listed."
    return [
        Kind(title, meaning + worst.format(len(found)) * (len(found) > _MOST_FINDINGS), found[:_MOST_FINDINGS])
        for title, meaning, found in kinds
        if found
    ]


def pair_finding(judged: JudgedMap, place: int, pair: Any, fault: str | None = None) -> Finding:
    names, factor = f"{pair.first} and {pair.second}", f"{float(f'{2**pair.distortion:.2g}'):g}".replace("inf", "∞")
    state = fault or f"lie at {factor} times their distance in the data"
    note = f"On {judged.name}, {_quoted(pair.first)} and {_quoted(pair.second)} {state}."
    codes = [int(judged.groups.index.get_loc(name)) for name in (pair.first, pair.second)]
    return Finding(names if fault else f"{names}, × {factor}", note, {"codes": codes, "map": place})


def loop_findings(evidence: Evidence, first_coloring: int) -> Kind:
    if (loops := evidence.loops) is None:
        return Kind("Loops of the data", "They were not searched for.", [])
    if loops.summary.empty:
        return Kind("Loops of the data", "None was found, though a small one can hide in a large data set.", [])
    findings = []
    for number, (name, loop) in enumerate(loops.summary.iterrows()):
        label = f"Loop {number + 1}: {loop['n_cells']:,.0f} cells, in {loop['support']:.0%} of resamples"
        kept = listed(f"{judged.name} in {loops.kept[judged.key][name]:.0%}" for judged in evidence.maps)
        findings.append(
            Finding(label, f"{label}. It is closed on {kept} of them.", {"coloring": first_coloring + number})
        )
    return Kind(
        "Loops of the data",
        "Each is a cycle in the data themselves. Its cells are coloured by their angle on it.",
        findings,
    )


def scores(topology: Topology, n_maps: int) -> list[Score]:
    table = topology.summary
    return [
        Score(
            name,
            f"{meaning} {BETTER[score].capitalize()} is better.",
            [
                (f"{mean:.3f}", f"± {error:.3f}" if np.isfinite(error) else "")
                for mean, error in zip(table[score], table[f"{score}_se"], strict=True)
            ],
            _best(topology, score, n_maps),
        )
        for score, (name, meaning) in _SCORES.items()
    ]


def framed(points: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Return points of a map in the page's coordinates, where the map fills most of −1 to 1 at one scale."""
    low, high = embedding.min(axis=0).astype(np.float64), embedding.max(axis=0).astype(np.float64)
    return (points - (low + high) / 2) * 1.84 / ((high - low).max() or 1)


def _best(topology: Topology, score: str, n_maps: int) -> int | None:
    """Return the map that leads every other by more than two standard errors of the difference."""
    table = topology.summary[:n_maps]
    means, errors = table[score].to_numpy() * (1 if BETTER[score] == "higher" else -1), table[f"{score}_se"].to_numpy()
    best = int(np.argmax(means))
    leads = np.delete(means[best] - means > 2 * np.hypot(errors, errors[best]), best)
    return best if n_maps > 1 and leads.all() else None


def _torn(judged: JudgedMap) -> pd.DataFrame:
    return judged.groups[judged.groups["torn"]].sort_values("n_cells", ascending=False)


def _flagged(judged: JudgedMap, column: str) -> pd.DataFrame:
    """Return the pairs with this fault, the worst first."""
    return judged.pairs[judged.pairs[column]].sort_values("distortion", ascending=column == "false_contact")


def _loop_names(chosen: pd.Series) -> str:
    return listed(f"loop {number + 1}" for number in np.flatnonzero(chosen))


def _rounded_down(score: float) -> float:
    """A score just under a bound must not be shown as on it."""
    return np.floor(100 * score + 1e-9) / 100


def _quoted(group: str) -> str:
    """A cluster called 3 must not read as a count."""
    return f"“{group}”"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
