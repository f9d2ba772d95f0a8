"""The verdict and the scores, for a reader who has no Python."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._evaluation.findings import LOW_LOCAL, misplaced_pairs
from .._evaluation.judge import BETTER
from .._evaluation.loop_search import LEAST_SUPPORT
from .evidence import Evidence, JudgedMap, Loops, Topology
from .findings import Kind, false_gaps, torn_groups
from .words import counted, listed, quoted

# Where a verdict turns from yes to partly, and from partly to no. These are conventions, which docs/report.md states.
_MISPLACED_SHARES = (0.02, 0.2)
_CORRELATIONS = (0.8, 0.6)
_SCORES = {
    "trustworthiness": (
        "Neighbours are kin",
        "How near a cell's neighbours on the map lie to it in the denoised data.",
    ),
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
    place_of_cells = _neighborhoods(judged, kinds)
    claims = [
        *_islands(judged, kinds),
        *_bridges(judged, kinds),
        *_gaps(judged, kinds.get("gaps")),
        *_loop_claims(evidence.loops, judged.key, loops, kinds.get("rings")),
    ]
    # Where the cells are misplaced wholesale, a check that finds no fault has only had nothing to hold on to.
    claims = [claim for claim in claims if claim.mark != "yes" or place_of_cells.mark != "no"]
    return [*claims, place_of_cells, _distances(judged, scores, kinds.get("distances"))]


def _neighborhoods(judged: JudgedMap, kinds: dict[str, Kind]) -> Claim:
    """A cell can be far from its own kind, or near them and among strangers too."""
    share, where, kind = (
        float(np.mean(judged.check.local < LOW_LOCAL)),
        "far from their neighbours in the data",
        "strays",
    )
    if judged.check.among_strangers > share:
        share, where, kind = judged.check.among_strangers, "among cells that the data keep apart from them", "bridges"
    amount = "None" if share == 0 else "Under 0.1%" if share < 0.001 else f"{share:.1%}"
    detail = f"{amount} of them lie {where}."
    if share > _MISPLACED_SHARES[1]:
        return Claim("no", "Do not trust where a cell lies.", detail, kinds.get(kind))
    if share > _MISPLACED_SHARES[0]:
        return Claim("partly", "Some cells are misplaced.", detail, kinds.get(kind))
    if "bridges" in kinds:
        return Claim(
            "partly", "Some cells are misplaced.", "Those at a false bridge lie beside strangers.", kinds["bridges"]
        )
    return Claim("yes", "Cells lie among their own kind.", detail, kinds.get(kind))


def _distances(judged: JudgedMap, scores: pd.Series | None, kind: Kind | None) -> Claim:
    correlation = judged.check.global_.mean() if scores is None else scores["distance_correlation"]
    detail = f"Their correlation with the data's is {_rounded_down(correlation):.2f}."
    if wrong := len(misplaced_pairs(pairs := judged.check.pairs, judged.check.scale)):
        detail += f" Of {counted(len(pairs), 'pair')} of groups, {wrong:,} {_are(wrong)} far too close or too far."
    if correlation >= _CORRELATIONS[0]:
        return Claim("yes", "Long distances can be read as a ranking.", detail, kind)
    if correlation >= _CORRELATIONS[1]:
        return Claim("partly", "Long distances are only a rough guide.", detail, kind)
    return Claim("no", "Do not read long distances.", detail, kind)


def _islands(judged: JudgedMap, kinds: dict[str, Kind]) -> Iterator[Claim]:
    islands, lead = judged.check.islands, "Do not read every island as a subtype."

    def among_all(count: int) -> str:
        return f"Of {counted(len(islands), 'island')}, {count:,} {_are(count)}"

    if kind := kinds.get("islands"):
        yield Claim("no", lead, f"{among_all(len(kind.findings))} not apart in the data.", kind)
    elif kind := kinds.get("torn"):
        torn = listed(map(quoted, torn_groups(judged).index), 3)
        yield Claim("no", lead, f"The map tears {torn} apart, where the data do not.", kind)
    elif kind := kinds.get("unclear"):
        yield Claim(
            "partly",
            "Some islands are in doubt.",
            f"{among_all(len(kind.findings))} not clearly apart in the data.",
            kind,
        )
    elif len(islands) > 1:
        detail = f"All {len(islands):,} stand apart in the data too."
        yield Claim("yes", "The gaps between islands are real.", detail, kinds["real"])
    if kind := kinds.get("lone"):
        yield Claim("partly", "Not every island is shared.", f"{among_all(len(kind.findings))} from one sample.", kind)


def _bridges(judged: JudgedMap, kinds: dict[str, Kind]) -> Iterator[Claim]:
    if kind := kinds.get("bridges"):
        widest = judged.check.bridges.query("verdict == 'false'").iloc[0]
        sides = dict.fromkeys(quoted(name) for name in widest[["first", "second"]] if name)
        parts = listed(sides) if len(sides) == 2 else " of ".join(["Parts", *sides])
        more = f" There are {len(kind.findings):,} false bridges." * (len(kind.findings) > 1)
        detail = f"{parts} touch on the map, but not in the data.{more}"
        yield Claim("no", "Do not read every contact as a transition.", detail, kind)
    elif kind := kinds.get("slight"):
        detail = f"At {counted(len(kind.findings), 'place')}, too few cells touch to tell."
        yield Claim("partly", "Some contacts are in doubt.", detail, kind)
    else:
        yield Claim("yes", "No false bridge was found.", "")


def _gaps(judged: JudgedMap, kind: Kind | None) -> Iterator[Claim]:
    if len(pairs := false_gaps(judged)):
        worst = listed(map(quoted, pairs[["first", "second"]].iloc[0]))
        more = f" There are {len(pairs):,} such pairs." * (len(pairs) > 1)
        yield Claim(
            "no", "Do not read every gap as a divide.", f"{worst} are drawn apart, but touch in the data.{more}", kind
        )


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
    praises: dict[str, list[str]] = {}
    for score, praise in {"trustworthiness": "neighbourhoods", "distance_correlation": "long distances"}.items():
        if evidence.topology and (best := _best(evidence.topology, score, len(evidence.maps))) is not None:
            praises.setdefault(evidence.maps[best].name, []).append(praise)
    sentences = [f"{name} has the truest {listed(kept)}." for name, kept in praises.items()]
    return " ".join([*sentences, "On any map, the fine grain within a cluster is mostly noise."])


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
