"""What a reader can choose on the page, each with its card."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.findings import LOW_LOCAL, misplaced_pairs
from .evidence import Evidence, JudgedMap
from .words import counted, listed, quoted

_MOST_FINDINGS = 60  # of one kind
_MANY_PAIRS = 3  # wrong distances of one group, from which they are one finding
_FEW_CELLS = 20  # the centre of a smaller group is mostly chance, so its distances are listed last


@dataclass(frozen=True, eq=False)
class Finding:
    title: str
    note: str
    shows: dict[str, Any]  # what `cellsOf` in page/cells.js takes, in the map's own units and the data's own rows
    mark: str = ""  # as for a claim
    facts: list[tuple[str, str]] = field(default_factory=list)  # a heading and a text


@dataclass(frozen=True)
class Kind:
    key: str
    title: str
    meaning: str
    findings: list[Finding]


def map_findings(evidence: Evidence, place: int, local_coloring: int) -> dict[str, Kind]:
    """Return the kinds of which the map has any."""
    judged = evidence.maps[place]
    torn = []
    for name, pieces in torn_groups(judged)["n_pieces"].items():
        state = f"in {pieces} pieces" if pieces > 1 else "scattered"
        note = f"On {judged.name}, {quoted(name)} is {state}, though the data hold these cells together."
        torn.append(Finding(f"{name}, {state}", note, _groups(judged, place, name), "no"))
    paths = [] if evidence.loops is None else evidence.loops.artefacts[judged.key]
    note = f"These cells lie along a ring on {judged.name}, but form no loop in the data."
    rings = [Finding(f"Ring {count}", note, {"map": place, "path": path}, "no") for count, path in enumerate(paths, 1)]
    strays = []
    if count := int(np.sum(judged.local < LOW_LOCAL)):
        note = f"{judged.name} puts these cells far from their neighbours in the data."
        shows = {"coloring": local_coloring, "below": LOW_LOCAL, "map": place}
        strays.append(Finding(counted(count, "misplaced cell"), note, shows, "no"))

    def of_pairs(column: str, fault: str) -> list[Finding]:
        return [pair_finding(judged, place, pair, fault) for pair in flagged_pairs(judged, column).itertuples()]

    kinds = {
        "torn": ("Torn groups", "The data join pieces that the map parts.", torn),
        "contacts": (
            "False contacts",
            "These touch on the map, but not in the data.",
            of_pairs("false_contact", "touch, but not in the data"),
        ),
        "gaps": (
            "False gaps",
            "These touch in the data, but the map puts a wide gap between them.",
            of_pairs("false_gap", "lie apart, but touch in the data"),
        ),
        "distances": (
            "Wrong distances",
            "These are drawn at under half, or over twice, their distance in the data.",
            list(_wrong_distances(judged, place)),
        ),
        "rings": ("False loops", "The map draws a ring that the data do not have.", rings),
        "strays": ("Misplaced cells", "These lie far from their true neighbours.", strays),
    }
    first = f" The first {_MOST_FINDINGS} of {{:,}} are listed."
    return {
        key: Kind(
            f"{place}-{key}",
            title,
            meaning + first.format(len(found)) * (len(found) > _MOST_FINDINGS),
            found[:_MOST_FINDINGS],
        )
        for key, (title, meaning, found) in kinds.items()
        if found
    }


def pair_finding(judged: JudgedMap, place: int, pair: Any, fault: str | None = None) -> Finding:
    factor = f"{float(f'{2**pair.distortion:.2g}'):g}".replace("inf", "∞")
    state = fault or f"lie at {factor} times their distance in the data"
    note = f"On {judged.name}, {quoted(pair.first)} and {quoted(pair.second)} {state}."
    how = "" if fault or abs(pair.distortion) < 1 else ", too far apart" if pair.distortion > 0 else ", too close"
    shows = _groups(judged, place, pair.first, pair.second)
    return Finding(f"{pair.first} and {pair.second}{how}", note, shows, "no" if fault or how else "")


def _wrong_distances(judged: JudgedMap, place: int) -> Iterator[Finding]:
    """One misplaced group is at the wrong distance from many others, and that is one finding."""
    wrong, sizes = misplaced_pairs(judged.pairs, judged.scale), judged.groups["n_cells"]
    wrong = wrong.astype({"first": object, "second": object})
    is_small = np.minimum(wrong["first"].map(sizes), wrong["second"].map(sizes)) < _FEW_CELLS
    for pairs in (wrong[~is_small], wrong[is_small]):
        while len(pairs) and (counts := pairs[["first", "second"]].stack().value_counts()).max() >= _MANY_PAIRS:
            name = counts.idxmax()
            is_own = (pairs["first"] == name) | (pairs["second"] == name)
            own, pairs = pairs[is_own], pairs[~is_own]
            others = own["first"].where(own["second"] == name, own["second"])
            sides = {"too close to": others[own["distortion"] < 0], "too far from": others[own["distortion"] > 0]}
            title = listed(f"{how} {counted(len(names), 'group')}" for how, names in sides.items() if len(names))
            note = ", and ".join(f"{how} {listed(map(quoted, names), 6)}" for how, names in sides.items() if len(names))
            note = f"On {judged.name}, {quoted(name)} ({counted(sizes[name], 'cell')}) is drawn {note}."
            yield Finding(f"{name}, {title}", note, _groups(judged, place, name), "no")
        yield from (pair_finding(judged, place, pair) for pair in pairs.itertuples())


def loop_findings(evidence: Evidence, first_coloring: int) -> Kind:
    title = "Loops of the data"
    if (loops := evidence.loops) is None:
        return Kind("loops", title, "They were not searched for.", [])
    if loops.summary.empty:
        return Kind("loops", title, "None was found, though a small one can hide in a large data set.", [])
    findings = []
    for number, (name, loop) in enumerate(loops.summary.iterrows()):
        kept = listed(f"{judged.name} in {loops.kept[judged.key][name]:.0%}" for judged in evidence.maps)
        note = f"The data have this loop in {loop['support']:.0%} of resamples. It is closed on {kept} of them."
        shows = {"coloring": first_coloring + number}
        findings.append(Finding(f"Loop {number + 1}, of {loop['n_cells']:,.0f} cells", note, shows, "yes"))
    meaning = "Each is a cycle in the data themselves. Its cells are coloured by their angle on it."
    return Kind("loops", title, meaning, findings)


def torn_groups(judged: JudgedMap) -> pd.DataFrame:
    return judged.groups[judged.groups["torn"]].sort_values("n_cells", ascending=False)


def flagged_pairs(judged: JudgedMap, column: str) -> pd.DataFrame:
    """Return the pairs with this fault, the worst first."""
    return judged.pairs[judged.pairs[column]].sort_values("distortion", ascending=column == "false_contact")


def _groups(judged: JudgedMap, place: int, *names: str) -> dict[str, Any]:
    return {"codes": [int(judged.groups.index.get_loc(name)) for name in names], "map": place}
