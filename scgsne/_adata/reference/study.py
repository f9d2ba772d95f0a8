"""What the genes of a whole study give a reference: the recipe of its PCA, and the profiles of its cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..._checks import in_memory
from ..._errors import InputError
from ..._fast.runtime.workers import Workers, serial_blas
from ..._reference.novelty import PROFILED_CELLS, Profiles, profile_of_each
from ..._reference.recipe import Panel, Recipe, Scaling
from ..._reference.units import LOG, NOT_COUNTS, TRANSFORMS, Units, applied, times, to_total
from .expression import Expression, has_negatives, matrices_of, sample_rows
from .genes import GeneNames
from .pca import proved_pca
from .scaling import recorded_scaling

_PANEL_CELLS = 1000
# The share of the total that shows all genes to be there. Dropping the rarest, or clipping them, loses a little.
# Without centring, it is the abundant ones that are clipped.
_WHOLE, _WHOLE_IF_CUT = 0.97, 0.6
# For profiles. Fewer cells would give too few, and in a small panel of markers every type differs in most.
_FEWEST_CELLS, _FEWEST_GENES = 100, 100


@dataclass(frozen=True)
class Genes:
    """All that a reference knows of genes. The profiles and the recipe count them as `names` does."""

    names: GeneNames
    panel: Panel
    recipe: Recipe | None = None
    profiles: Profiles | None = None

    @property
    def needed(self) -> np.ndarray:
        return np.arange(0) if self.recipe is None else self.recipe.genes


@dataclass(frozen=True)
class StudyGenes:
    genes: Genes
    expression: Expression  # the study's widest matrix of counts, in any units
    units: Units  # of that matrix
    loadings_key: str = ""

    @classmethod
    def with_recipe(cls, study: AnnData, key: str) -> Self:
        """The widest matrix that agrees with the PCA's input shows which genes made up the total."""
        matrices = matrices_of(study)
        pca, scaling, values = proved_pca(study, key, matrices)
        some = sample_rows(len(pca.rows), _PANEL_CELLS)
        centred = InputError(f"The reference's PCA was made from centred values. {CENTRED}")
        candidates = partial(_widest_first, study, matrices, pca.rows[some])
        if has_negatives(values) and any(units.transform != NOT_COUNTS for _, units, _ in candidates()):
            raise centred  # markers may be negative, but not what came from counts
        for expression, units, linear in candidates():
            if (places := expression.genes.places_of(pca.names, pca.genes)) is None:
                continue
            is_cut = expression.scaling is not None and scaling.high < np.inf and not scaling.shift.any()
            panel = _panel_that_gives(values[some], linear, places, _WHOLE_IF_CUT if is_cut else _WHOLE)
            if panel is not None:
                with serial_blas():
                    recipe = Recipe.of(places, scaling, pca.loadings, values, pca.coordinates)
                return cls(Genes(expression.genes, panel, recipe), expression, units, pca.loadings_key)
        raise centred

    @classmethod
    def without_recipe(cls, study: AnnData) -> Self | None:
        rows = sample_rows(study.n_obs, _PANEL_CELLS)
        for expression, units, linear in _widest_first(study, matrices_of(study), rows):
            if units.transform != NOT_COUNTS:
                panel = _panel(Units(LOG, 1e4, is_whole=True), to_total(linear, 1e4))
                return cls(Genes(expression.genes, panel), expression, units)
        return None

    def with_profiles(self, points: np.ndarray, rows: np.ndarray | None, workers: Workers) -> Genes:
        """The points are these `rows` of the study, or all."""
        is_small = len(points) < _FEWEST_CELLS or len(self.genes.names.names) < _FEWEST_GENES
        if is_small or self.genes.panel.units.transform == NOT_COUNTS:
            return self.genes
        some = sample_rows(len(points), PROFILED_CELLS)
        parts = map(self.units.undo, self.expression.parts(some if rows is None else rows[some]))
        return replace(self.genes, profiles=Profiles.of(parts, profile_of_each(points[some], workers)))


CENTRED = (
    "If they come from `sc.pp.regress_out`, Pearson residuals, ComBat or scaling each batch on its own, that cannot be "
    "repeated for new cells: compute a PCA from log-normalised values, with at most `sc.pp.scale`. If they were only "
    "scaled, keep `var['mean']` and `var['std']`, or the values before scaling under the same gene names in `.raw`."
)


def _widest_first(
    study: AnnData, matrices: dict[str, Expression], rows: np.ndarray
) -> Iterator[tuple[Expression, Units, sparse.csr_array]]:
    """Yield each matrix with its units and a sample without them. Those that were scaled come last, and undone."""
    var, scaled = in_memory(study.var), []
    for key, expression in sorted(matrices.items(), key=lambda item: -item[1].matrix.shape[1]):
        if not np.isfinite((sample := expression.read(rows)).data).all():
            continue
        if key != "raw" and {"mean", "std"} <= set(var):
            mean, std = (np.asarray(var[column], np.float64) for column in ("mean", "std"))
            scaling: Scaling | None = recorded_scaling(sample[:200].toarray(), mean, np.where(std > 0, std, 1.0))
            scaled += [replace(expression, scaling=scaling)] if scaling else []
        yield expression, (units := Units.of(sample)), units.undo(sample.astype(np.float64))
    for expression in scaled:
        yield expression, (units := Units.of(sample := expression.read(rows))), units.undo(sample.astype(np.float64))


def _panel_that_gives(values: np.ndarray, linear: sparse.csr_array, places: np.ndarray, whole: float) -> Panel | None:
    """Find the factor for each cell, and the logarithm, that take all genes to where the PCA's `values` are."""
    own = linear[:, places].tocoo()
    best, most = None, 0.8
    for forward, inverse in TRANSFORMS.values():
        with np.errstate(all="ignore"):
            ratios = pd.Series(inverse(values[own.coords]) / own.data)
            factors = ratios.groupby(own.row).median().reindex(range(len(values)), fill_value=0).to_numpy()
            share = (np.abs(ratios / factors[own.row] - 1) < 1e-3).mean()
        if share > most:
            best, most = (forward, times(linear, factors)), share
    if best is None:
        return None
    units = Units.of(prepared := applied(*best))
    return _panel(units, units.undo(prepared), whole)


def _panel(units: Units, linear: sparse.csr_array, whole: float = _WHOLE) -> Panel:
    means = linear.mean(axis=0)
    if units.total > 0 and means.sum() > whole * units.total:
        units = replace(units, is_whole=True)
    return Panel(
        units, means.astype(np.float32), (linear > 0).mean(axis=0).astype(np.float32), has_negatives(linear.data)
    )
