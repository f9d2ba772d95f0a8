"""The evidence for one feature of a map. Sets of cells are masks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .border import surroundings, valley_between
from .bridges import find_bridges
from .confounders import accounts_for, n_samples_seen, sample_table, sole_sample
from .contacts import TOUCHING_EDGES, edges_across
from .genes import Expression, telling_genes
from .picture import Picture
from .support import MOST_CELLS, N_MAPS, RESAMPLED_SHARE, Embed, stand_apart, support_of
from .survey import Survey
from .valley import Valley, held_out_places

LEAST_CELLS = 10
_NAMED_GENES, _NAMED_AUC = 5, 0.65
_DRAWN = {
    "apart": "draws a gap between them",
    "neck": "draws only a neck between them",
    "bridge": "joins them by a false bridge",
    "together": "draws them as one",
}


@dataclass(frozen=True)
class Names:
    """What the sentences call things."""

    cells: str = ""
    versus: str = ""
    basis: str = ""
    uncorrected: str = "the uncorrected data"


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """What :func:`scgsne.tl.explain` found. It prints as a few sentences, and :func:`scgsne.pl.explain` draws it.

    Attributes
    ----------
    verdict
        `"distinct"` if a valley parts the two sides in the data, `"continuous"` if cells lead from one to the other
        without thinning out, and otherwise `"unclear"`.
    floor
        The density of cells where the sides meet, over that at the lower of their peaks.
    map_agrees
        Whether the map shows what the data have. `None` without a map, or if the verdict is unclear.
    support
        On how many of ten new g-SNE maps of resampled cells a gap or a neck parts the two sides.
    confounded_by
        Those of `sample_key` and `covariates` that account for the split.
    uncorrected
        The verdict before integration, if it was asked for.
    samples
        With `sample_key`, a row a sample, which counts its `cells` and its cells of `versus`.
    genes
        Up to ten genes that are higher in `cells`, and then ten that are lower. `auc` is the chance that one of the
        cells has more of the gene than one of `versus`. `mean_cells` and `mean_versus` are its means.
    cells, versus
        The two sides, as boolean arrays.
    sentences
        What is printed.
    """

    verdict: str
    floor: float
    map_agrees: bool | None
    support: int | None
    confounded_by: list[str]
    uncorrected: str | None
    samples: pd.DataFrame | None
    genes: pd.DataFrame | None
    cells: np.ndarray
    versus: np.ndarray
    sentences: list[str]
    # For the plot.
    names: Names
    embedding: np.ndarray | None
    axis: pd.Series  # the place of some cells along it, by their rows

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    @classmethod
    def of(
        cls,
        survey: Survey,
        cells: np.ndarray,
        versus: np.ndarray | None,
        seed: int,
        *,
        embedding: np.ndarray | None = None,
        columns: Mapping[str, pd.Categorical | np.ndarray] = {},
        sample_key: str | None = None,
        uncorrected: Survey | None = None,
        expression: Expression | None = None,
        embed: Embed | None = None,
        names: Names = Names(),
    ) -> Self:
        """`columns` holds `sample_key` too. What is None is left out of the answer."""
        rivals = ~cells if versus is None else versus
        if versus is None:
            versus, names = surroundings(survey, cells), replace(names, versus="their surroundings")
        sides = np.flatnonzero(cells), np.flatnonzero(versus)
        valley, places = valley_between(survey, cells, versus, seed), held_out_places(survey.points, *sides, seed)
        sentences = _verdict_sentences(survey, valley, cells, versus, names)

        agrees = None
        if embedding is not None:
            drawn = _drawn_as(survey, embedding, cells, versus, rivals)
            agrees = {"distinct": drawn in ("apart", "neck"), "continuous": drawn != "apart"}.get(valley.verdict)
            stance = {True: "agrees, and ", False: "misleads: it ", None: ""}[agrees]
            sentences.append(f"The map {names.basis and repr(names.basis) + ' '}{stance}{_DRAWN[drawn]}.")

        support = None if embed is None else support_of(survey, cells, versus, embed, seed)
        if support is not None:
            is_bounded = RESAMPLED_SHARE * len(cells) > MOST_CELLS
            resample = f"about {MOST_CELLS:,} resampled" if is_bounded else f"a random {RESAMPLED_SHARE:.0%} of the"
            sentences.append(f"They stand apart on {support} of {N_MAPS} new g-SNE maps, each of {resample} cells.")

        samples = None if sample_key is None else pd.Categorical(columns[sample_key])
        if samples is not None:
            sentences.append(_sample_sentence(samples, sides[0]))
        confounders = [name for name, column in columns.items() if accounts_for(column, *sides, places)]
        if confounders:
            sentences.append(f"The split follows {_listed(confounders, 'and')}, which may account for it.")
        elif columns:
            sentences.append(f"The split is not accounted for by {_listed(list(columns), 'or')}.")

        before = None if uncorrected is None else valley_between(uncorrected, cells, versus, seed).verdict
        if before is not None:
            sentences.append(_integration_sentence(before, valley.verdict, names.uncorrected))
        genes = None if expression is None else telling_genes(expression, cells, versus, seed)
        if genes is not None:
            sentences.append(_gene_sentence(genes))

        # Where other cells lead from one side to the other, the two sides alone would show a valley that is not there.
        shown = (places, np.concatenate(sides)) if valley.verdict == "distinct" else (valley.places, valley.cells)
        return cls(
            verdict=valley.verdict,
            floor=valley.floor,
            map_agrees=agrees,
            support=support,
            confounded_by=confounders,
            uncorrected=before,
            samples=None if samples is None else sample_table(samples, *sides),
            genes=genes,
            cells=cells,
            versus=versus,
            sentences=sentences,
            names=names,
            embedding=embedding,
            axis=pd.Series(*shown),
        )


def _drawn_as(survey: Survey, embedding: np.ndarray, cells: np.ndarray, versus: np.ndarray, rivals: np.ndarray) -> str:
    """Return a key of `_DRAWN`. A false bridge counts if it leads from the cells to any of their `rivals`."""
    picture = Picture.of(drawn := Survey(embedding, survey.workers))
    if np.intersect1d(picture.island[cells], picture.island[rivals]).size:
        for bridge in find_bridges(survey, drawn, picture)[0]:
            ways = (bridge.sides, bridge.sides[::-1]) if bridge.verdict == "false" else ()
            if any(min(cells[near].mean(), rivals[far].mean()) > 0.5 for near, far in ways):
                return "bridge"
    if stand_apart(picture.island, cells, versus):
        return "apart"
    return "neck" if stand_apart(picture.lobe, cells, versus) else "together"


def _verdict_sentences(
    survey: Survey, valley: Valley, cells: np.ndarray, versus: np.ndarray, names: Names
) -> list[str]:
    own = f"{cells.sum():,} " + (f"cells of {names.cells}" if names.cells else "chosen cells")
    other = f"{versus.sum():,} " + (f"cells of {names.versus}" if names.versus else "other cells")
    density = "under 1%" if valley.floor < 0.01 else f"{valley.floor:.0%}"
    if valley.verdict == "distinct":
        return [
            f"In the data, the {own} are distinct from the {other}.",
            f"Between the two, the density of cells falls to {density} of the lower peak.",
        ]
    is_direct = edges_across(survey, np.flatnonzero(cells), np.flatnonzero(versus)) >= TOUCHING_EDGES
    way = f"{'Cells' if is_direct else 'The two do not touch, but other cells'} lead from one to the other"
    if valley.verdict == "continuous":
        return [
            f"In the data, the {own} are continuous with the {other}.",
            f"{way} without a valley in their density, so they may differ, but by degrees.",
        ]
    reason = f"{way}, and their density falls to {density} of the lower peak: too shallow a valley to be sure of."
    return [
        f"The data leave it unclear whether the {own} are distinct from the {other}.",
        reason if np.isfinite(valley.floor) else "Too few cells lie where the two meet.",
    ]


def _sample_sentence(samples: pd.Categorical, rows: np.ndarray) -> str:
    if sole := sole_sample(samples, rows):
        return f"They come almost wholly from one of the {len(samples.categories):,} samples, {sole!r}."
    return f"They are seen in {n_samples_seen(samples, rows):,} of {len(samples.categories):,} samples."


def _integration_sentence(before: str, after: str, name: str) -> str:
    lead = f"Before integration, in {name}, "
    if before == "unclear":
        return f"{lead}it is unclear whether they are distinct."
    consequence = {
        ("continuous", "distinct"): ", so integration may have made the split",
        ("distinct", "continuous"): ", so integration joined them",
    }
    return f"{lead}they are {before}{' too' if before == after else consequence.get((before, after), '')}."


def _gene_sentence(genes: pd.DataFrame) -> str:
    ways = {"more": genes.index[genes["auc"] >= _NAMED_AUC], "less": genes.index[genes["auc"] <= 1 - _NAMED_AUC]}
    parts = [f"{way} {', '.join(map(str, found[:_NAMED_GENES]))}" for way, found in ways.items() if len(found)]
    return f"They express {'; and '.join(parts)}." if parts else "No single gene tells the two apart."


def _listed(names: list[str], word: str) -> str:
    *others, last = map(repr, names)
    return f"{', '.join(others)} {word} {last}" if others else last
