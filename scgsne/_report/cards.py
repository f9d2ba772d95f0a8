"""The card that a click shows, and what it says of an island or a bridge."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .._evaluation.findings import bridge_sentence, island_sentence
from .._looks import heart
from .evidence import Evidence
from .features import Feature
from .words import listed, quoted

_MARKS = {"real": "yes", "unclear": "partly", "false": "no"}
_LEAST_MAPS = 5
_MOST_GENES, _TELLING_AUC = 6, 0.65


@dataclass(frozen=True, eq=False)
class Finding:
    title: str
    note: str
    shows: dict[str, Any]  # what `cellsOf` in page/cells.js takes, in the map's own units and the data's own rows
    mark: str = ""  # as for a claim
    facts: list[tuple[str, str]] = field(default_factory=list)  # a heading and a text


def feature_finding(evidence: Evidence, place: int, feature: Feature) -> Finding:
    judged, row = evidence.maps[place], feature.row
    islands, false_bridges = judged.check.islands, judged.check.bridges.query("verdict == 'false'")
    sentence = (island_sentence if feature.is_island else bridge_sentence)(row)
    note, mark = f"On {judged.name}, {sentence[0].lower()}{sentence[1:]}", _MARKS[row.verdict]
    shows: dict[str, Any] = {"map": place}
    if row.verdict == "false":
        shows["at"] = heart(judged.embedding[feature.cells])
    if feature.is_island:
        shows["island"], groups = islands.index.get_loc(row.Index), row.groups
        if len(islands) == 1:
            note, mark = f"On {judged.name}, the cells form one island.", ""
        if row.verdict == "false":
            shows["path"] = judged.check.tears[islands.query("verdict == 'false'").index.get_loc(row.Index)]
            note += " The line leads to where they belong."
        if len(inside := false_bridges.index[false_bridges["island"] == row.Index]):
            note += f" It is not one piece: parts touch only on the map, at {listed(map(_spoken, inside), 3)}."
            mark = "no" if mark == "no" else "partly"
    else:
        shows["cells"], groups = feature.cells, listed(dict.fromkeys(filter(None, (row.first, row.second))))
    title = ": ".join(filter(None, [_spoken(row.Index).capitalize(), groups]))
    return Finding(title, note, shows, mark, list(_facts(feature, evidence.n_samples)))


def _facts(feature: Feature, n_samples: int | None) -> Iterator[tuple[str, str]]:
    if feature.n_maps >= _LEAST_MAPS:
        again = "It stands apart" if feature.is_island else "Its two sides touch"
        text = f"{again} on {feature.n_again} of {feature.n_maps} new g-SNE maps of resampled cells."
        is_repeated = feature.row.verdict == "false" and 2 * feature.n_again >= feature.n_maps
        yield "Support", text + " Maps can repeat a fault, so that does not make it real." * is_repeated
    elif feature.is_tried:
        yield "Support", "It is too small to test on new maps of a sample of the cells."
    else:
        yield "Support", "It was not tested on new maps."
    if feature.sole_sample:
        yield "Samples", f"It comes almost wholly from one of {n_samples:,} samples, {quoted(feature.sole_sample)}."
    elif n_samples is not None:
        yield "Samples", f"It is seen in {feature.n_samples:,} of {n_samples:,} samples."
    if feature.genes is not None:
        side = "against its surroundings" if feature.is_island else f"on the side of {quoted(feature.row.first)}"
        yield f"Genes, {side}", _gene_sentence(feature.genes["auc"])


def _gene_sentence(auc: pd.Series) -> str:
    ways = {"More": auc.index[auc >= _TELLING_AUC], "Less": auc.index[auc <= 1 - _TELLING_AUC]}
    texts = [f"{way} {', '.join(map(str, genes[:_MOST_GENES]))}." for way, genes in ways.items() if len(genes)]
    return " ".join(texts) or "No single gene tells the two apart."


def _spoken(name: str) -> str:
    return re.sub(r"(?=\d)", " ", name, count=1)
