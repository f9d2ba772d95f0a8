"""How a study's genes were scaled for its PCA, accepted only if that gives the study's own coordinates again."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..._checks import in_memory, require_variation
from ..._errors import InputError
from ..._fast.runtime.workers import serial_blas
from ..._reference.recipe import Scaling
from ..._reference.units import NO_LOG, Units, to_total
from ..read.catalog import LAYER_PREFIX, PCA_KEYS, Catalog, numeric_width
from ..store.records import params_of
from .expression import Expression, has_negatives, sample_rows
from .genes import GeneNames
from .scaling import guessed_scalings, recorded_scaling, scaling_between

Candidate = TypeVar("Candidate")

_EXACT, _TOLERANCE = 1e-4, 0.02  # of the coordinates' spread
# A randomised solver's later components do not follow from its own loadings: on pbmc3k they are off by up to 0.08.
_CHECKED_COMPONENTS, _LATER_TOLERANCE = 3, 0.2
_SAMPLED_VALUES, _FEWEST_CELLS, _MOST_CELLS = 10**7, 500, 5000
_MASKED_MEAN = re.compile(r"mean( with mask| of .+)")  # as `sc.pp.scale` names its column when it is given a mask
SYMPHONY = "map the query with Symphony (`symphonypy.tl.map_embedding`)"


@dataclass(frozen=True)
class StoredPCA:
    """What `sc.pp.pca` left in a study, for the genes that have a loading and a sample of the cells."""

    loadings_key: str
    names: GeneNames
    genes: np.ndarray  # among `names`
    loadings: np.ndarray
    rows: np.ndarray
    coordinates: np.ndarray
    moments: tuple[np.ndarray, np.ndarray] | None  # the means and standard deviations of `sc.pp.scale`
    was_scaled_by_mask: bool
    matrices: list[Expression]  # the PCA's own first

    @classmethod
    def candidates(cls, study: AnnData, key: str, matrices: dict[str, Expression]) -> Iterator[Self]:
        """Yield the PCA with each entry of `varm` that could hold its loadings. An earlier PCA may have left some."""
        catalog, name = Catalog.of(study), f"`reference.obsm[{key!r}]`"
        stored, varm = catalog.whole(key), study.varm
        # scanpy writes "PCs" beside "X_pca", and else uses one key for both.
        places = dict.fromkeys([key, "PCs", *(varm if key in PCA_KEYS else ())])
        tables = [place for place in places if place in varm and numeric_width(varm[place]) == stored.n_columns]
        if "harmony" in key.lower():
            raise InputError(
                f"{name} does not follow from genes alone. For a space that Harmony corrected, {SYMPHONY}."
            )
        if not tables:
            raise InputError(
                f"{name} has no loadings in `varm`, so it cannot be computed from genes. Use a reference as "
                "`sc.pp.pca` left it. For a space such as scVI's, use that method's own way to map a query."
            )
        var, own = in_memory(study.var), LAYER_PREFIX + str(params_of(catalog.records[key]).get("layer"))
        ordered = [matrices[place] for place in sorted(matrices, key=lambda place: place != own)]
        suffixes = ["", *(found[1] for column in var if (found := _MASKED_MEAN.fullmatch(str(column))))]
        suffix = next((suffix for suffix in suffixes if {f"mean{suffix}", f"std{suffix}"} <= set(var)), None)
        for place in tables:
            loadings = np.nan_to_num(np.asarray(in_memory(varm[place]), np.float64))
            genes = np.flatnonzero(loadings.any(axis=1))  # scanpy gives masked genes zeros, and once gave them NaN
            if not len(genes):
                continue
            rows = sample_rows(study.n_obs, min(max(_SAMPLED_VALUES // len(genes), _FEWEST_CELLS), _MOST_CELLS))
            require_variation(coordinates := stored.values(rows).astype(np.float64), name)
            moments = None
            if suffix is not None:
                mean, std = (np.asarray(var[column + suffix], np.float64)[genes] for column in ("mean", "std"))
                moments = mean, np.where(std > 0, std, 1.0)
            names = GeneNames.of(var)
            yield cls(place, names, genes, loadings[genes], rows, coordinates, moments, bool(suffix), ordered)

    def samples(self) -> Iterator[np.ndarray]:
        """Yield the sample of each matrix as it is, and then of counts as scanpy's usual steps would leave them."""
        counts = []
        for matrix in self.matrices:
            if (places := matrix.genes.places_of(self.names, self.genes)) is not None:
                parts = [(part[:, places], part.sum(axis=1, dtype=float), part[:1]) for part in matrix.parts(self.rows)]
                values, depths = sparse.vstack([part[0] for part in parts], "csr"), [part[1] for part in parts]
                yield values.toarray().astype(np.float64)
                if Units.of(parts[0][2]).transform == NO_LOG:
                    counts.append((values, np.concatenate(depths)))
        for values, depth in counts:
            for total in (1e4, np.median(depth), 1e6):
                yield np.log1p(to_total(values, total, depth).toarray())

    def misfit(self, scaled: np.ndarray) -> float:
        """A constant is no misfit, so it does not matter whether, or on which cells, the PCA centred."""
        leading = self.coordinates[:, :_CHECKED_COMPONENTS]
        left = leading - scaled @ self.loadings[:, :_CHECKED_COMPONENTS]
        return float(np.sqrt(left.var(axis=0).sum() / leading.var(axis=0).sum()))


def proved_pca(study: AnnData, key: str, matrices: dict[str, Expression]) -> tuple[StoredPCA, Scaling, np.ndarray]:
    """Return the PCA, the scaling that leads to it, and its sample before that scaling."""
    found = []
    with serial_blas():
        for pca in StoredPCA.candidates(study, key, matrices):
            if (route := _route_to(pca)) is not None:
                found.append((pca.misfit(route[0].apply(route[1])), pca, *route))
                if found[-1][0] < _EXACT:
                    break
    if not found:
        raise InputError(
            f"`reference.obsm[{key!r}]` does not follow from the reference's loadings and its `X`, layers or `.raw`. "
            "If genes or values were changed after the PCA, run `sc.pp.pca(reference)` again. "
            f"If Harmony's result was written over it, {SYMPHONY}."
        )
    return min(found, key=lambda each: each[0])[1:]


def _route_to(pca: StoredPCA) -> tuple[Scaling, np.ndarray] | None:
    seen = _closest(pca.samples(), pca.misfit)
    if seen is not None and pca.was_scaled_by_mask:
        _require_one_scale(seen, pca)
    if (route := _closest(_routes(seen, pca), lambda route: pca.misfit(route[0].apply(route[1])))) is None:
        return None
    left = pca.coordinates - route[0].apply(route[1]) @ pca.loadings
    spread = pca.coordinates.std(axis=0)
    return None if (left.std(axis=0) > _LATER_TOLERANCE * spread + _EXACT * spread.max()).any() else route


def _require_one_scale(seen: np.ndarray, pca: StoredPCA) -> None:
    """The PCA's cells must all have been inside the mask, or it must have been another matrix that was scaled."""
    is_centred = seen.min(axis=1) < 0
    if not is_centred.all() and (is_centred.any() or not any(map(has_negatives, pca.samples()))):
        raise InputError(
            "`sc.pp.scale` was given a mask (`mask_obs`), so the reference's PCA mixes scaled cells with unscaled "
            "ones, and a new cell could be either. Scale all cells, and run `sc.pp.pca(reference)` again."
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
        for values in samples:
            std = values.std(axis=0, ddof=1)
            mean, std = moments or (values.mean(axis=0), np.where(std > 0, std, 1.0))
            yield from ((scaling, values) for scaling in guessed_scalings(values, mean, std, pca.misfit))
        return
    scaling = (moments and recorded_scaling(seen, *moments)) or Scaling.none(seen.shape[1])
    if has_negatives(expression := scaling.undo(seen)):  # scaled without a trace, or twice, or regressed
        yield from ((scaling_between(values, seen), values) for values in samples if not has_negatives(values))
    yield scaling, expression
