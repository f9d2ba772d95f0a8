"""A query's cells in the space of a reference: from their genes, or as the query has them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks import in_memory
from ..._errors import InputError, MissingKeyError, warn
from ..._fast.runtime.workers import Workers
from ..._reference.novelty import FEWEST_CELLS, KNOWN, NovelGroups
from ..._reference.recipe import Recipe
from .. import is_mudata
from ..read.blockwise import require_finite
from ..read.catalog import Catalog, Representation
from ..store.records import is_our_map, kind_of, params_of
from .atlas import Atlas, pca_variance
from .counts import Counts
from .expression import matrices_of, sample_rows
from .genes import ABSENT, MAKE_UNIQUE, find_by_name, listed, refuse_unequal_numbering
from .pca import SYMPHONY

_LEAST_SHARE = 0.05  # of the reference's counts, in the genes that novelty is judged by
_SAMPLED_CELLS = 50_000
_WAYS_IN = f"For a PCA, give the query its counts in `X`. For a space that Harmony corrected, {SYMPHONY}."


@dataclass(frozen=True)
class Query:
    representation: Representation
    missing_genes: np.ndarray | None = None  # only if the coordinates came from the genes
    groups: np.ndarray | None = None  # each cell's novel group, if its genes could be judged
    markers: tuple[str, ...] = ()  # of each such group
    is_one_kind: bool = False

    @classmethod
    def read(cls, query: AnnData, atlas: Atlas, layer: str | None, gene_symbols: str | None, workers: Workers) -> Self:
        """Stored coordinates serve if they are known to be the reference's, or if the genes cannot give any."""
        catalog, fitted = Catalog.of(query), atlas.representation
        has_genes, has_key = not is_mudata(query) and bool(matrices_of(query)), catalog.find(fitted.key) == fitted.key
        genes, obstacle = atlas.genes(workers) if has_genes or not has_key else (None, None)
        is_shared = _shares_pca(query, fitted.key, atlas) if has_key else False
        recipe = genes.recipe if genes and has_genes and not is_shared else None

        counts = None
        if genes and has_genes and (recipe or genes.profiles):
            told = params_of(record) if kind_of(record := catalog.records.get(fitted.key)) == "pca" else {}
            try:
                counts = Counts.read(query, genes, layer or told.get("layer"), gene_symbols or told.get("gene_symbols"))
            except InputError as error:
                if layer or gene_symbols or (recipe and is_shared is False):
                    raise
                obstacle = str(error)
        if counts and recipe:
            return cls._from_genes(counts, recipe, replace(fitted, key=f"{fitted.key}_ref"), workers)

        if not has_key:
            raise MissingKeyError(f"The map was made from {fitted.name}, which the query lacks. {obstacle or _WAYS_IN}")
        stored = _as_stored(catalog, fitted)
        _refuse_own_pca(query, stored, atlas, obstacle or _WAYS_IN)
        if recipe:
            warn(f"The query's {stored.name} is taken to be in the reference's space, unchecked. {obstacle}")
        return cls(stored) if counts is None else cls._from_genes(counts, None, stored, workers)

    @classmethod
    def _from_genes(cls, counts: Counts, recipe: Recipe | None, space: Representation, workers: Workers) -> Self:
        genes, novel = counts.reference, None
        share = float(genes.panel.means[counts.shared].sum() / genes.panel.means.sum())
        if genes.profiles and share > _LEAST_SHARE and counts.sample.shape[0] >= FEWEST_CELLS:
            novel = NovelGroups(counts.sample, genes.profiles, counts.shared, share, workers)
        coordinates, groups = counts.go_through(recipe, novel)
        found = cls(replace(space, matrix=coordinates), counts.missing_genes) if recipe else cls(space)
        if novel is None:
            return found
        markers = tuple(", ".join(genes.names.names[each]) for each in novel.markers)
        return replace(found, groups=groups, markers=markers, is_one_kind=novel.is_one_kind)

    def novel_groups(self, n_cells: int) -> tuple[pd.Categorical, pd.DataFrame]:
        """Return each cell's group, numbered from the largest, and a table of them."""
        groups = np.full(n_cells, KNOWN) if self.groups is None else self.groups
        sizes = np.bincount(groups[groups != KNOWN], minlength=len(self.markers))
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        names = pd.Index(np.arange(1, len(order) + 1).astype(str), dtype=object)
        labels = pd.Categorical.from_codes(pd.Index(order).get_indexer(groups), names)
        return labels, pd.DataFrame({"n_cells": sizes[order], "genes": np.array(self.markers, object)[order]}, names)


def default_key(query: AnnData, atlas: Atlas) -> str:
    """The map's own key, unless the query keeps another tool's map there, as most have a UMAP."""
    taken = Catalog.of(query).find_obsm(atlas.key)
    if taken is None or atlas.is_gsne or is_our_map(query, taken):
        return atlas.key
    key = f"X_ref_{atlas.key.removeprefix('X_')}"
    warn(f"The query keeps its own `obsm[{taken!r}]`. Its places on the reference's map go to `obsm[{key!r}]`.")
    return key


def _shares_pca(query: AnnData, key: str, atlas: Atlas) -> bool | None:
    """Compare the variances that the two PCAs recorded. None if the query's has no record."""
    if (ours := pca_variance(query, key)) is None:
        return None
    theirs = pca_variance(atlas.adata, key)
    return theirs is not None and ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-6, atol=0)


def _refuse_own_pca(query: AnnData, found: Representation, atlas: Atlas, advice: str) -> None:
    """A PCA of the query's own is known by its record, or by columns that are uncorrelated beyond chance."""
    if found.holds_variables or (is_shared := _shares_pca(query, found.key, atlas)):
        return
    rows = sample_rows(query.n_obs, _SAMPLED_CELLS)
    values, catalog = found.values(rows), Catalog.of(query)
    is_own = is_shared is False
    if not is_own and _is_decorrelated(values) and _is_decorrelated(atlas.values):
        is_own = not np.isin(values[:, 0], atlas.values[:, 0]).mean() > 0.9  # unless these are the reference's cells
    for key in set(catalog.pca_keys()) - {found.key}:  # from which Harmony, run on the query alone, hardly moves
        if kind_of(catalog.records[key]) is None and _shares_pca(query, key, atlas) is False:
            own = catalog.whole(key).values(rows)[:, : found.n_columns]
            is_own |= len(rows) > 100 and np.quantile(_correlations(own, values).diagonal(), 0.25) > 0.8
    if is_own:
        raise InputError(
            f"The query's {found.name} comes from a PCA of its own, whose axes are not the reference's. {advice}"
        )


def _is_decorrelated(values: np.ndarray) -> bool:
    n_cells, n_columns = values.shape
    if not 5 <= n_columns < n_cells:
        return False
    between = _correlations(values, values)[~np.eye(n_columns, dtype=bool)]
    return bool(n_cells * np.mean(between**2) < 0.25)  # 1 by chance, and about the share of cells dropped since


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.corrcoef(first.T, second.T)[: first.shape[1], first.shape[1] :]


def _as_stored(query: Catalog, fitted: Representation) -> Representation:
    found = query.whole(fitted.key)
    ours, theirs = _column_names(found), _column_names(fitted)
    if ours is not None and theirs is not None:
        found = _in_reference_order(found, ours, theirs, fitted.n_columns)
    elif found.n_columns < fitted.n_columns:
        raise InputError(
            f"The query's {found.name} has {found.n_columns} columns and the reference's {fitted.matrix.shape[1]}, "
            "so it is in another space. Bring the query into the reference's, or give it its counts."
        )
    representation = replace(found, n_columns=fitted.n_columns).measured_by(fitted.metric)
    require_finite(representation)
    return representation


def _column_names(representation: Representation) -> Any:
    if not representation.holds_variables and hasattr(representation.matrix, "columns"):
        return in_memory(representation.matrix).columns  # until it is loaded, a lazy table lists them in another order
    return representation.variables


def _in_reference_order(found: Representation, ours: Any, theirs: Any, n_columns: int) -> Representation:
    needed = np.arange(n_columns)
    if found.holds_variables:
        refuse_unequal_numbering(ours, theirs)
    fix = MAKE_UNIQUE if found.holds_variables else "Give each column its own name."
    columns = find_by_name(ours, theirs, needed, fix=fix)[needed]
    if (columns == ABSENT).any():
        missing = np.asarray(theirs)[needed[columns == ABSENT]]
        raise InputError(
            f"The query's {found.name} lacks columns that the map was made from: {listed(missing)}. "
            f"It has {listed(np.asarray(ours))}. Add them, or name them as the reference does."
        )
    if np.array_equal(columns, needed):
        return found
    matrix = found.matrix if found.is_dask else in_memory(found.matrix)
    return replace(found, matrix=getattr(matrix, "iloc", matrix)[:, columns])
