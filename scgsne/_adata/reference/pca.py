"""The way from a reference's genes to its PCA, accepted only if it gives the reference's own coordinates again."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar, cast

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..._checks import as_points, in_memory, require_variation
from ..._errors import InputError
from ..._fast.runtime.workers import serial_blas
from .. import has_x
from ..read.catalog import PCA_KEYS, Catalog, numeric_width
from ..store.records import params_of
from .expression import has_negatives, read_sample, sample_rows
from .genes import GeneNames
from .scaling import Scaling, guessed_scalings, recorded_scaling, scaling_between

Candidate = TypeVar("Candidate")

_EXACT, _TOLERANCE = 1e-4, 0.02  # of the coordinates' spread
# A randomised solver's later components do not follow from its own loadings: on pbmc3k they are off by up to 0.08.
_CHECKED_COMPONENTS, _LATER_TOLERANCE = 3, 0.2
_MASKED_MEAN = re.compile(r"mean( with mask| of .+)")  # as `sc.pp.scale` names its column when it is given a mask
_SYMPHONY = "map the query with Symphony (`symphonypy.tl.map_embedding`)"


def advice_for(key: str) -> str:
    """Say how a query gets into the space under this key of the reference's `obsm`."""
    if "harmony" in key.lower():
        return f"For a space that Harmony corrected, {_SYMPHONY}."
    return (
        "For a PCA, compute it from the genes with `scgsne.pp.project_pca(query, reference)`. For a corrected space, "
        "use that method's own way to map a query, which for Harmony is Symphony."
    )


@dataclass(frozen=True)
class StoredPCA:
    """What `sc.pp.pca` left in a reference, for the genes that have a loading and a sample of the cells."""

    key: str
    loadings_key: str
    genes: np.ndarray  # columns of the reference
    loadings: np.ndarray
    coordinates: np.ndarray
    moments: tuple[np.ndarray, np.ndarray] | None  # the means and standard deviations of `sc.pp.scale`
    was_scaled_by_mask: bool
    has_unmatched_raw: bool
    samples: Callable[[], Iterator[np.ndarray]]  # of each expression matrix, read as needed, the PCA's own first

    @classmethod
    def candidates(cls, reference: AnnData, basis: str) -> Iterator[Self]:
        """Yield the PCA with each entry of `varm` that could hold its loadings. An earlier PCA may have left some."""
        catalog = Catalog.of(reference)
        key, varm = catalog.obsm_key(basis, "reference"), reference.varm
        name, stored = f"`reference.obsm[{key!r}]`", catalog.obsm[key]
        # scanpy writes "PCs" beside "X_pca", and else uses one key for both.
        places = dict.fromkeys([key, "PCs", *(varm if key in PCA_KEYS else ())])
        tables = [place for place in places if place in varm and numeric_width(varm[place]) == stored.shape[1]]
        if "harmony" in key.lower():
            raise InputError(f"{name} cannot be computed from genes alone. {advice_for(key)}")
        if not tables:
            raise InputError(
                f"{name} has no loadings in `varm`, so it cannot be computed from genes. Use a reference as "
                "`sc.pp.pca` left it. For a space such as scVI's, use that method's own way to map a query."
            )
        var, layer = in_memory(reference.var), params_of(catalog.records[key]).get("layer")
        suffixes = ["", *(found[1] for column in var if (found := _MASKED_MEAN.fullmatch(str(column))))]
        suffix = next((suffix for suffix in suffixes if {f"mean{suffix}", f"std{suffix}"} <= set(var)), None)
        for place in tables:
            loadings = np.nan_to_num(np.asarray(in_memory(varm[place]), np.float64))
            genes = np.flatnonzero(loadings.any(axis=1))  # scanpy gives masked genes zeros, and once gave them NaN
            if not len(genes):
                continue
            rows = sample_rows(reference.n_obs, len(genes))
            coordinates = as_points(read_sample(stored, rows, np.arange(loadings.shape[1])), name, row_numbers=rows)
            require_variation(coordinates, name)
            moments = None
            if suffix is not None:
                mean, std = (np.asarray(var[column + suffix], np.float64)[genes] for column in ("mean", "std"))
                moments = mean, np.where(std > 0, std, 1.0)
            in_raw = _places_in_raw(reference, genes)
            samples = partial(_samples, reference, layer, rows, genes, in_raw)
            has_unmatched_raw = reference.raw is not None and not in_raw
            yield cls(
                key, place, genes, loadings[genes], coordinates, moments, bool(suffix), has_unmatched_raw, samples
            )

    def misfit(self, scaled: np.ndarray) -> float:
        """A constant is no misfit, so it does not matter whether, or on which cells, the PCA centred."""
        leading = self.coordinates[:, :_CHECKED_COMPONENTS]
        left = leading - scaled @ self.loadings[:, :_CHECKED_COMPONENTS]
        return float(np.sqrt(left.var(axis=0).sum() / leading.var(axis=0).sum()))


def _places_in_raw(reference: AnnData, genes: np.ndarray) -> list[np.ndarray]:
    """Converters from R number the genes of `.raw`, and keep their names in a column or not at all."""
    if (raw := reference.raw) is None:
        return []
    if raw.var_names.equals(reference.var_names):
        return [genes]
    by_name = GeneNames.of(raw.var).places_of(reference.var_names[genes].astype(str))
    return list(islice(by_name, 1)) or ([genes] if raw.n_vars == reference.n_vars else [])


def _samples(
    reference: AnnData, first_layer: str | None, rows: np.ndarray, genes: np.ndarray, in_raw: list[np.ndarray]
) -> Iterator[np.ndarray]:
    matrices: dict[Any, Any] = dict(reference.layers.items())
    matrices |= {None: reference.X} if has_x(reference) else {}
    for layer in sorted(matrices, key=lambda name: name != first_layer):
        yield read_sample(matrices[layer], rows, genes)
    for places in in_raw:
        yield read_sample(cast(Any, reference.raw).X, rows, places)


@dataclass(frozen=True)
class Recipe:
    """Coordinates are `scaling.apply(expression) @ loadings + offset`, over the genes that have a loading."""

    scaling: Scaling
    loadings: np.ndarray
    offset: np.ndarray
    sample: np.ndarray  # some reference cells' expression, as a query's must be prepared
    why_centred: str  # the end of a message, for a sample with negative values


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


def find_recipe(reference: AnnData, basis: str) -> tuple[StoredPCA, Recipe]:
    recipes = []
    with serial_blas():
        for pca in StoredPCA.candidates(reference, basis):
            if (recipe := _recipe_of(pca)) is not None:
                recipes.append((pca.misfit(recipe.scaling.apply(recipe.sample)), pca, recipe))
                if recipes[-1][0] < _EXACT:
                    break
    if not recipes:
        raise InputError(
            f"`reference.obsm[{Catalog.of(reference).obsm_key(basis)!r}]` does not follow from the reference's "
            "loadings and its `X`, layers or `.raw`. If genes or values were changed after the PCA, run "
            f"`sc.pp.pca(reference)` again. If Harmony's result was written over it, {_SYMPHONY}."
        )
    return min(recipes, key=lambda found: found[0])[1:]


def _recipe_of(pca: StoredPCA) -> Recipe | None:
    seen = _closest(pca.samples(), pca.misfit)
    if seen is not None and pca.was_scaled_by_mask:
        _require_one_scale(seen, pca)
    if (route := _closest(_routes(seen, pca), lambda route: pca.misfit(route[0].apply(route[1])))) is None:
        return None
    scaling, expression = route
    left = pca.coordinates - scaling.apply(expression) @ pca.loadings
    spread = pca.coordinates.std(axis=0)
    if (left.std(axis=0) > _LATER_TOLERANCE * spread + _EXACT * spread.max()).any():
        return None
    return Recipe(scaling, pca.loadings, left.mean(axis=0), expression, _why_centred(pca))


def _require_one_scale(seen: np.ndarray, pca: StoredPCA) -> None:
    """The PCA's cells must all have been inside the mask, or it must have been another matrix that was scaled."""
    is_centred = seen.min(axis=1) < 0
    if not is_centred.all() and (is_centred.any() or not any(map(has_negatives, pca.samples()))):
        raise InputError(
            "`sc.pp.scale` was given a mask (`mask_obs`), so the reference's PCA mixes scaled cells with unscaled "
            "ones, and a new cell could be either. Scale all cells, and run `sc.pp.pca(reference)` again."
        )


def _why_centred(pca: StoredPCA) -> str:
    start = "the reference's PCA was made from centred ones"
    if pca.moments is None and pca.has_unmatched_raw:
        return (
            f"{start}, and its `.raw` lacks the names of the PCA's genes, so the scaling cannot be worked out. "
            "Give `reference.raw` all of these genes, under their names in `reference.var_names`."
        )
    if pca.moments is None and all(map(has_negatives, pca.samples())):
        return (
            f"{start}, and it has kept neither `var['mean']` and `var['std']` nor the values before scaling. "
            "Put its log-normalised values in a layer or in `.raw`."
        )
    return (
        f"{start}, by a step that cannot be repeated, such as `sc.pp.regress_out`, Pearson residuals, ComBat or "
        "scaling each batch on its own. Compute that PCA from log-normalised values, with at most `sc.pp.scale`."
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
            for values in samples:
                yield from ((scaling, values) for scaling in guessed_scalings(values, *moments, pca.misfit))
        return
    scaling = (moments and recorded_scaling(seen, *moments)) or Scaling.none(seen.shape[1])
    if has_negatives(expression := scaling.undo(seen)):  # scaled without a trace, or twice, or regressed
        yield from ((scaling_between(values, seen), values) for values in samples if not has_negatives(values))
    yield scaling, expression
