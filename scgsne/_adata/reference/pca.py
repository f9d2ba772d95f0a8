"""The way from a reference's genes to its PCA, accepted only if it gives the reference's own coordinates again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..._checks import as_points, in_memory, require_variation
from ..._core.runtime.workers import serial_blas
from ..._errors import InputError
from .. import has_x
from ..read.catalog import Catalog
from ..store.records import params_of
from .expression import has_negatives, read_sample, sample_rows
from .scaling import Scaling, recorded_scaling, scaling_between, usual_scalings

Candidate = TypeVar("Candidate")

_EXACT, _TOLERANCE = 1e-4, 0.02  # of the coordinates' spread
_CHECKED_COMPONENTS = 3  # a randomised solver's later ones do not follow from its own loadings


@dataclass(frozen=True)
class StoredPCA:
    """What `sc.pp.pca` left in a reference, for the genes that have a loading and a sample of the cells."""

    key: str
    loadings_key: str
    genes: np.ndarray  # columns of the reference
    loadings: np.ndarray
    coordinates: np.ndarray
    moments: tuple[np.ndarray, np.ndarray] | None  # the means and standard deviations of `sc.pp.scale`
    samples: Callable[[], Iterator[np.ndarray]]  # of each expression matrix, read as needed, the PCA's own first

    @classmethod
    def read(cls, reference: AnnData, basis: str) -> Self:
        catalog = Catalog.of(reference)
        key, varm = catalog.obsm_key(basis, "reference"), reference.varm
        name, stored = f"`reference.obsm[{key!r}]`", catalog.obsm[key]
        # scanpy writes "PCs" beside "X_pca", and else uses one key for both.
        if not (
            places := [place for place in (key, "PCs") if place in varm and varm[place].shape[1] == stored.shape[1]]
        ):
            raise InputError(
                f"{name} has no loadings in `varm`, so it cannot be computed from genes. Use a reference as "
                "`sc.pp.pca` left it. For a space such as scVI's, use that method's own way to map a query."
            )
        loadings = np.nan_to_num(np.asarray(in_memory(varm[places[0]]), np.float64))
        genes = np.flatnonzero(loadings.any(axis=1))  # scanpy gives masked genes zeros, and once gave them NaN
        rows = sample_rows(reference.n_obs, len(genes))
        coordinates = as_points(read_sample(stored, rows, np.arange(loadings.shape[1])), name, row_numbers=rows)
        require_variation(coordinates, name)
        moments = None
        if {"mean", "std"} <= set(reference.var.columns):
            mean, std = (np.asarray(reference.var[column], np.float64)[genes] for column in ("mean", "std"))
            moments = mean, np.where(std > 0, std, 1.0)
        samples = partial(_samples, reference, params_of(catalog.records[key]).get("layer"), rows, genes)
        return cls(key, places[0], genes, loadings[genes], coordinates, moments, samples)


def _samples(reference: AnnData, first_layer: str | None, rows: np.ndarray, genes: np.ndarray) -> Iterator[np.ndarray]:
    matrices = {**reference.layers, **({None: reference.X} if has_x(reference) else {})}
    for layer in sorted(matrices, key=lambda name: name != first_layer):
        yield read_sample(matrices[layer], rows, genes)
    if (raw := reference.raw) is not None:
        if raw.var_names.equals(reference.var_names):
            yield read_sample(raw.X, rows, genes)
        elif raw.var_names.is_unique and (at := raw.var_names.get_indexer(reference.var_names)).min() >= 0:
            yield read_sample(raw.X, rows, at[genes])


@dataclass(frozen=True)
class Recipe:
    """Coordinates are `scaling.apply(expression) @ loadings + offset`, over the genes that have a loading."""

    scaling: Scaling
    loadings: np.ndarray
    offset: np.ndarray
    sample: np.ndarray  # some reference cells' expression, as a query's must be prepared


@dataclass(frozen=True)
class Matched:
    """A recipe for the genes that a query has. The others count as the reference's average."""

    columns: np.ndarray  # of the query
    scaling: Scaling
    loadings: np.ndarray
    offset: np.ndarray

    def coordinates(self, block: Any) -> np.ndarray:
        block = in_memory(block)
        if not sparse.issparse(block):
            values = np.asarray(block)[:, self.columns].astype(np.float64)
            scaled = np.where(np.isfinite(values), self.scaling.apply(values), np.nan)  # clipping would hide them
            with serial_blas():
                return (scaled @ self.loadings + self.offset).astype(np.float32)
        # Measured from what zeros become, scaled values stay sparse.
        scaled = sparse.csr_array(block, dtype=np.float64)[:, self.columns]
        scaled.sum_duplicates()
        of_zero = self.scaling.apply(np.zeros(len(self.columns)))
        values = self.scaling.apply(scaled.data, scaled.indices) - of_zero[scaled.indices]
        scaled.data = np.where(np.isfinite(scaled.data), values, np.nan)
        return (scaled @ self.loadings + (self.offset + of_zero @ self.loadings)).astype(np.float32)


def match(recipe: Recipe, columns: np.ndarray, present: np.ndarray) -> Matched:
    scaling = recipe.scaling
    absent = scaling.apply(recipe.sample).mean(axis=0)[~present] @ recipe.loadings[~present]
    kept = Scaling(scaling.shift[present], scaling.std[present], scaling.low, scaling.high)
    return Matched(columns[present], kept, recipe.loadings[present], recipe.offset + absent)


def find_recipe(pca: StoredPCA) -> Recipe:
    loadings, coordinates = pca.loadings, pca.coordinates

    def misfit(scaled: np.ndarray) -> float:
        """A constant is no misfit, so it does not matter whether, or on which cells, the PCA centred."""
        leading = coordinates[:, :_CHECKED_COMPONENTS]
        left = leading - scaled @ loadings[:, :_CHECKED_COMPONENTS]
        return float(np.sqrt(left.var(axis=0).sum() / leading.var(axis=0).sum()))

    with serial_blas():
        seen = _closest(pca.samples(), misfit)
        routes = _routes(seen, pca)
        if (route := _closest(routes, lambda route: misfit(route[0].apply(route[1])))) is not None:
            scaling, expression = route
            offset = (coordinates - scaling.apply(expression) @ loadings).mean(axis=0)
            return Recipe(scaling, loadings, offset, expression)
    raise InputError(
        f"`reference.obsm[{pca.key!r}]` does not follow from the reference's loadings and its `X`, layers or `.raw`. "
        "Genes were dropped or changed after the PCA, or the PCA was replaced by a corrected one. "
        "Run `sc.pp.pca(reference)` again."
    )


def _closest(candidates: Iterable[Candidate], misfit: Callable[[Candidate], float]) -> Candidate | None:
    """Return the first that fits to rounding, else the best within tolerance."""
    best, least = None, _TOLERANCE
    for candidate in candidates:
        if (error := misfit(candidate)) < _EXACT:
            return candidate
        if error < least:
            best, least = candidate, error
    return best


def _routes(seen: np.ndarray | None, pca: StoredPCA) -> Iterator[tuple[Scaling, np.ndarray]]:
    """Yield scalings, each with the expression that it starts from. `seen` is what the PCA took, if that was kept."""
    samples, moments = pca.samples(), pca.moments
    if seen is None:
        if moments is not None:
            yield from ((scaling, values) for values in samples for scaling in usual_scalings(*moments))
        return
    scaling = (moments and recorded_scaling(seen, *moments)) or Scaling.none(seen.shape[1])
    if has_negatives(expression := scaling.undo(seen)):  # scaled without a trace, or twice, or regressed
        yield from ((scaling_between(values, seen), values) for values in samples if not has_negatives(values))
    yield scaling, expression
