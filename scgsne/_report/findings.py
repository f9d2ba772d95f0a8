"""What a reader can choose on the page, by kind."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.findings import LOW_LOCAL, misplaced_pairs
from .cards import Finding, feature_finding
from .evidence import Evidence, JudgedMap
from .words import counted, listed, quoted

MOST_LISTED = 60  # of one kind
_MANY_PAIRS = 3  # wrong distances of one group, from which they are one finding
_FEW_CELLS = 20  # the centre of a smaller group is mostly chance, so its distances are listed last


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
    if count := int(np.sum(judged.check.local < LOW_LOCAL)):
        note = f"{judged.name} puts these cells far from their neighbours in the data."
        shows = {"coloring": local_coloring, "below": LOW_LOCAL, "map": place}
        strays.append(Finding(counted(count, "misplaced cell"), note, shows, "no"))

    cards = [(feature, feature_finding(evidence, place, feature)) for feature in judged.features]

    def of_verdict(verdict: str, *are_islands: bool) -> list[Finding]:
        return [card for one, card in cards if one.row.verdict == verdict and one.is_island in are_islands]

    kinds = {
        "islands": (
            "False islands",
            "The map parts these from cells that the data join them to.",
            of_verdict("false", True),
        ),
        "bridges": ("False bridges", "Cells touch here on the map, but not in the data.", of_verdict("false", False)),
        "unclear": ("Unclear islands", "The data do not settle these.", of_verdict("unclear", True)),
        "lone": (
            "Islands of one sample",
            "These may be one donor's biology, or a batch effect.",
            [replace(card) for one, card in cards if one.is_island and one.sole_sample],
        ),
        "torn": ("Torn groups", "The data join pieces that the map parts.", torn),
        "gaps": (
            "False gaps",
            "These touch in the data, but the map puts a wide gap between them.",
            [pair_finding(judged, place, pair) for pair in false_gaps(judged)[:MOST_LISTED].itertuples()],
        ),
        "distances": (
            "Wrong distances",
            "These are drawn at under half, or over twice, their distance in the data.",
            list(islice(_wrong_distances(judged, place), MOST_LISTED)),
        ),
        "rings": ("False loops", "The map draws a ring that the data do not have.", rings),
        "strays": ("Misplaced cells", "These lie far from their true neighbours.", strays),
        "slight": ("Unclear bridges", "Too few cells touch here to tell.", of_verdict("unclear", False)),
        "real": ("Real islands and bridges", "The data have these too.", of_verdict("real", True, False)),
    }
    return {key: Kind(f"{place}-{key}", *kind) for key, kind in kinds.items() if kind[-1]}


def pair_finding(judged: JudgedMap, place: int, pair: Any) -> Finding:
    shows = _groups(judged, place, pair.first, pair.second)
    if pair.false_contact:
        shows = {"cells": judged.check.bridge_cells[pair.bridge], "map": place}
        how, state = "a false contact", "touch at these cells, but not in the data"
    elif pair.false_gap:
        how, state = "a false gap", "lie apart, but touch in the data"
    else:
        how = "too far apart" if pair.distortion >= 1 else "too close" if pair.distortion <= -1 else ""
        state = f"lie at {float(f'{2**pair.distortion:.2g}'):g} times their distance in the data".replace("inf", "∞")
    note = f"On {judged.name}, {quoted(pair.first)} and {quoted(pair.second)} {state}."
    return Finding(", ".join(filter(None, [f"{pair.first} and {pair.second}", how])), note, shows, "no" if how else "")


def _wrong_distances(judged: JudgedMap, place: int) -> Iterator[Finding]:
    """One misplaced group is at the wrong distance from many others, and that is one finding."""
    wrong, sizes = misplaced_pairs(judged.check.pairs, judged.check.scale), judged.check.groups["n_cells"]
    wrong = wrong.astype({"first": object, "second": object})
    is_small = np.minimum(wrong["first"].map(sizes), wrong["second"].map(sizes)) < _FEW_CELLS
    wrong[["false_contact", "false_gap"]] = False  # those have their own findings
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
    doubt = " Some separate clusters stand in a ring, and it is unclear whether they form a cycle." * bool(
        loops.n_unclear
    )
    if loops.summary.empty:
        return Kind("loops", title, f"None was found, though a small one can hide in a large data set.{doubt}", [])
    findings = []
    for number, (name, loop) in enumerate(loops.summary.iterrows()):
        kept = listed(f"{judged.name} in {loops.kept[judged.key][name]:.0%}" for judged in evidence.maps)
        note = f"The data have this loop in {loop['support']:.0%} of resamples. It is closed on {kept} of them."
        shows = {"coloring": first_coloring + number}
        findings.append(Finding(f"Loop {number + 1}, of {loop['n_cells']:,.0f} cells", note, shows, "yes"))
    meaning = "Each is a cycle in the data themselves. Its cells are coloured by their angle on it."
    return Kind("loops", title, meaning + doubt, findings)


def torn_groups(judged: JudgedMap) -> pd.DataFrame:
    return judged.check.groups[judged.check.groups["torn"]].sort_values("n_cells", ascending=False)


def false_gaps(judged: JudgedMap) -> pd.DataFrame:
    return judged.check.pairs[judged.check.pairs["false_gap"]].sort_values("distortion", ascending=False)


def _groups(judged: JudgedMap, place: int, *names: str) -> dict[str, Any]:
    return {"codes": [int(judged.check.groups.index.get_loc(name)) for name in names], "map": place}
