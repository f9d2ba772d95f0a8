"""A query's expression, matched to the genes of a reference and brought to its units."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._checks import in_memory, is_word, refuse_rows
from ..._errors import InputError, missing_key, warn
from ..._reference.novelty import KNOWN, SAMPLED_CELLS, NovelGroups, distinct
from ..._reference.recipe import Normaliser, Panel, Recipe
from ..._reference.units import LOG, NO_LOG, NOT_COUNTS, NOT_NORMALISED, Units
from ..accessors import plain_key
from ..read.catalog import LAYER_PREFIX
from .expression import Expression, has_negatives, matrices_of, sample_rows
from .genes import ABSENT, are_row_numbers, find_by_name, listed, match_genes, naming_advice
from .study import CENTRED, Genes

_MOST_MISSING = 0.5  # of the squared loadings
_MOST_LOGARITHM = 25.0  # counts per million end at 20 even in base 2
_MOST_BATCHES = 100
_SHARED_GENES = "If these were not measured, compute the reference's PCA on the genes that both have."
_OTHER_MATRIX = "Give it counts or log-normalised values of all its genes, in `X`, in `.raw` or in a `layer`."


@dataclass(frozen=True)
class Counts:
    expression: Expression
    reference: Genes
    shared: np.ndarray  # the genes of the reference that the query has measured
    normaliser: Normaliser
    sample: sparse.csr_array  # of the shared genes, normalised
    doubts: list[str]  # warnings, for those who take coordinates from these counts

    @classmethod
    def read(cls, query: AnnData, reference: Genes, layer: str | None, gene_symbols: str | None) -> Self:
        """Without `layer`, take whichever of `X`, `layers["counts"]` and `.raw` is usable and has the most genes."""
        matrices, gene_symbols = matrices_of(query), plain_key(gene_symbols, "var", query.var.columns)
        keys = ["X", f"{LAYER_PREFIX}counts", "raw"]
        if (layer := plain_key(layer, "layers", query.layers)) is not None:
            keys = ["X" if is_word(layer, "X") and "X" not in query.layers else f"{LAYER_PREFIX}{layer}"]
            if keys[0] not in matrices:
                raise missing_key(layer, "`query.layers`", filter(None, query.layers))
        refusals = []
        for expression in sorted((matrices[key] for key in keys if key in matrices), key=lambda e: -e.matrix.shape[1]):
            try:
                return cls._of(expression, query, reference, gene_symbols)
            except InputError as refusal:
                refusals.append(refusal)
        raise refusals[0] if refusals else InputError(f"The query has no `X`. {_OTHER_MATRIX}")

    @classmethod
    def _of(cls, expression: Expression, query: AnnData, reference: Genes, gene_symbols: str | None) -> Self:
        panel, recipe, names = reference.panel, reference.recipe, reference.names.by(gene_symbols)
        needed = reference.needed
        columns = match_genes(expression.genes, reference.names, needed, gene_symbols)
        advice = naming_advice(expression.genes, reference.names, needed, int((columns[needed] != ABSENT).sum()))
        if (columns == ABSENT).all() or (recipe and recipe.weight(columns[needed] == ABSENT) > _MOST_MISSING):
            advice = advice or f"Use the same kind of name in both, and a query with all its genes. {_SHARED_GENES}"
            own = listed(expression.genes.by(gene_symbols), 3)
            raise InputError(f"{_lack(recipe, columns[needed] == ABSENT, names)} Its own are {own}. {advice}")

        sample = expression.read(rows := sample_rows(query.n_obs, SAMPLED_CELLS))
        n_gaps = np.bincount(sample.indices[np.isnan(sample.data)], minlength=sample.shape[1])
        measured = np.flatnonzero(n_gaps < len(rows))  # an outer join of dense matrices leaves NaN
        shared = np.flatnonzero(np.isin(columns, measured))
        sample.data[~np.isfinite(sample.data)] = 0  # refused later, where all cells are seen
        sample.eliminate_zeros()
        sample, rows = sample[kept := distinct(sample)], rows[kept]
        if not sample.nnz:
            raise InputError(f"The query's {expression.name} is empty. {_OTHER_MATRIX}")
        is_scaled = expression.name == "`X`" and "std" in query.var
        units = _usable_units(sample, panel, is_scaled, f"The query's {expression.name}")

        doubts = _doubts_of_names(sample[:, columns[shared]], panel.detected[shared], names, expression.name)
        if not doubts and (is_padded := panel.padded(sample[:, columns[shared]], shared)).any():
            advice, shared = (
                f"Genes that are zero in all its cells count as not measured. {advice or ''}",
                shared[~is_padded],
            )
        elif not doubts:
            doubts = _doubts_of_batches(sample[:, columns[shared]], in_memory(query.obs).iloc[rows], panel, shared)
        if recipe is not None and (is_missing := ~np.isin(needed, shared)).any():
            if recipe.weight(is_missing) > _MOST_MISSING:
                raise InputError(f"{_lack(recipe, is_missing, names)} {advice or ''} {_SHARED_GENES}")
            doubts.append(f"{_lack(recipe, is_missing, names)} The others stand in for them. {advice or ''}".strip())
        normaliser = Normaliser.choose(sample, units, measured, columns[shared], shared, panel)
        return cls(expression, reference, shared, normaliser, normaliser(sample), doubts)

    @property
    def is_missing(self) -> np.ndarray:
        """Marks the genes of the PCA that the query lacks."""
        return ~np.isin(self.reference.needed, self.shared)

    @property
    def missing_genes(self) -> np.ndarray:
        return np.asarray(self.reference.names.names[self.reference.needed[self.is_missing]], object)

    def loadings_for(self, query: AnnData, recipe: Recipe) -> np.ndarray:
        """Return the reference's loadings for each gene of the query's `var`, which `.raw` may outnumber."""
        loadings = np.zeros((self.expression.matrix.shape[1], recipe.loadings.shape[1]), np.float32)
        places = np.searchsorted(self.shared, recipe.genes[~self.is_missing])
        loadings[self.normaliser.columns[places]] = recipe.loadings[~self.is_missing]
        own = find_by_name(self.expression.genes.names, query.var_names, np.arange(0), fix="")
        return np.where(own[:, None] == ABSENT, 0, loadings[own])

    def go_through(self, recipe: Recipe | None, novel: NovelGroups | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates of all cells by the recipe, and their novel groups, in one pass."""
        for doubt in self.doubts if recipe else ():
            warn(doubt)
        recipe = recipe and recipe.without(self.is_missing, self.shared)
        parts = self.expression.map(partial(_of_block, self.normaliser, self.reference.panel.units, recipe, novel))
        is_broken, coordinates, groups = map(np.concatenate, zip(*parts, strict=True))
        refuse_rows(np.flatnonzero(is_broken), f"The query's {self.expression.name}")
        return coordinates, groups


def _of_block(
    normaliser: Normaliser, units: Units, recipe: Recipe | None, novel: NovelGroups | None, block: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.errstate(invalid="ignore", over="ignore"):
        linear, n_cells = normaliser(block), block.shape[0]
        is_broken = ~np.isfinite(linear.sum(axis=1))
        coordinates = np.empty((n_cells, 0)) if recipe is None else recipe.coordinates(units.redo(linear))
    return is_broken, coordinates, np.full(n_cells, KNOWN) if novel is None or is_broken.any() else novel(linear)


def _usable_units(sample: sparse.csr_array, panel: Panel, is_scaled: bool, name: str) -> Units:
    units, is_negative = Units.of(sample, panel.units.total), has_negatives(sample.data)
    if panel.units.transform == NOT_COUNTS:  # such as protein markers, which are taken as they are
        level = abs(sample).sum() / sample.shape[0] / sample.shape[1] / np.abs(panel.means).mean()
        if is_scaled or (panel.has_negatives and not is_negative):
            raise InputError(
                f"{name} cannot be brought to the values of the reference's PCA, which are centred. {CENTRED}"
            )
        if not panel.has_negatives and (not units.is_normalised or not 1 / 3 < level < 3):
            raise InputError(
                f"{name} is not on the scale of the reference, whose values do not show how they came from counts. "
                "Prepare the query as the reference was, or keep the reference's counts of all genes in a layer."
            )
        return Units(NOT_COUNTS)
    if is_negative or (is_scaled and units.transform == NOT_COUNTS):
        raise InputError(f"{name} is already scaled, and the reference's own scaling is needed. {_OTHER_MATRIX}")
    if units.transform == NOT_COUNTS:  # counts that were corrected, as for stray RNA, are no longer whole
        units = Units(NO_LOG, NOT_NORMALISED) if sample.max() > _MOST_LOGARITHM else Units(LOG)
    if units.is_normalised and not panel.units.is_normalised:
        raise InputError(f"{name} is normalised, and the reference's cells were not. Give it the query's counts.")
    return units


def _lack(recipe: Recipe | None, is_missing: np.ndarray, names: pd.Index) -> str:
    if recipe is None:
        return "The query has none of the reference's genes."
    return (
        f"The query lacks {is_missing.sum():,} of the {len(is_missing):,} genes of the reference's PCA, "
        f"which carry {recipe.weight(is_missing):.1%} of its weight: {listed(names[recipe.genes[is_missing]])}."
    )


def _doubts_of_names(sample: sparse.csr_array, detected: np.ndarray, names: pd.Index, name: str) -> list[str]:
    """With the right names, the shares of cells that express each gene correlate by at least 0.3."""
    seen = (sample > 0).mean(axis=0)
    if len(seen) < 100 or detected.std() < 0.5 * detected.mean() or not seen.std():
        return []
    if np.corrcoef(seen, detected)[0, 1] > 0.2:
        return []
    problem = "The genes that are abundant in the query are not those of the reference"
    if are_row_numbers(names):
        raise InputError(f"{problem}, and their names are mere numbers. Put the genes' names in `var_names`.")
    return [f"{problem}. Check that its `var_names` are in the order of the columns of its {name}."]


def _doubts_of_batches(sample: sparse.csr_array, obs: pd.DataFrame, panel: Panel, genes: np.ndarray) -> list[str]:
    is_common = panel.is_common[genes]
    common = sample[:, is_common]
    for column, values in obs.select_dtypes(exclude="floating").items():
        codes, batches = pd.factorize(values.astype(str))
        for code, batch in enumerate(batches if len(batches) <= _MOST_BATCHES else ()):
            if panel.padded(common[np.flatnonzero(codes == code)], genes[is_common]).any():
                return [
                    f"In the query's cells whose `obs[{column!r}]` is {batch!r}, many common genes are all zero. If an "
                    "outer join padded them in, these cells will be misplaced. Project each batch on its own."
                ]
    return []
