"""Whether a query was prepared as the reference was. Only the values are asked, since records get lost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import InputError
from ..._fast.sampling import sample_cells, stream
from .expression import ROUNDING, has_negatives
from .genes import listed
from .pca import Recipe
from .resemblance import Resemblance

_MOST_LOGARITHM = 25.0  # counts per million end at 20 even in base 2
_MOST_PEAK_RATIO = 5.0  # logarithms end near 8, and normalised counts in the hundreds
_COMPARED_CELLS, _STEPPED_CELLS = 2000, 50
_MOST_STEPS, _STEP_ERROR = 8, 0.02
_FEWEST_UNSTEPPED_GENES = 100
_MOST_BATCHES, _SMALLEST_BATCH = 100, 10
_OTHER_MATRIX = "If the right values are in a layer, pass `layer`; if in `.raw`, use `query.raw.to_adata()`."

_LINEAR, _LOGGED = "was not log-transformed", "went through `sc.pp.log1p` once"
_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    _LOGGED: np.expm1,
    _LINEAR: np.asarray,
    "was log-transformed in base 2": lambda values: 2**values - 1,
    "was log-transformed in base 10": lambda values: 10**values - 1,
    "went through `sc.pp.log1p` twice": lambda values: np.expm1(np.expm1(values)),
}


@dataclass(frozen=True)
class Doubts:
    padded: np.ndarray  # marks the genes that are zero because no cell of the query had them measured
    has_other_genes: bool = False
    warnings: tuple[str, ...] = ()


def compare(
    query: np.ndarray, obs: pd.DataFrame, recipe: Recipe, present: np.ndarray, genes: pd.Index, name: str
) -> Doubts:
    """Refuse what is certain and return what is likely. `query` and `obs` are a sample, of the `present` genes."""
    reference = recipe.sample[:, present]
    if has_negatives(reference) and not has_negatives(query):
        raise InputError(f"The query's {name} has no negative values, but {recipe.why_centred}")
    if (problem := _other_range(query, reference)) is not None:
        raise InputError(f"The query's {name} {problem} {_OTHER_MATRIX}")
    if has_negatives(reference):
        return Doubts(np.zeros(len(genes), bool))

    some, known = (sample_cells(len(values), _COMPARED_CELLS, stream(0, "compared")) for values in (query, reference))
    is_whole = ~recipe.scaling.is_clipped(recipe.sample[known])[:, present]
    query, reference = (np.where(values > ROUNDING, values, 0) for values in (query[some], reference[known]))
    ours, theirs = _transformation(query), _transformation(reference * is_whole)
    if (problem := _other_transformation(query, reference, ours, theirs)) is not None:
        raise InputError(f"The query's {name} {problem} {_OTHER_MATRIX}")

    resemblance = Resemblance.of(query, reference)
    if resemblance.has_other_genes():
        return Doubts(np.zeros(len(genes), bool), has_other_genes=True)
    padded = resemblance.padded_genes()
    warnings = (
        _other_total(resemblance, ours or theirs, ~padded),
        None if padded.any() else _padded_batch(resemblance, obs.iloc[some], genes),
    )
    return Doubts(padded, warnings=tuple(filter(None, warnings)))


def _other_range(query: np.ndarray, reference: np.ndarray) -> str | None:
    if has_negatives(query) and not has_negatives(reference):
        return "has negative values, so it is already scaled. It must not be: the reference's scaling is applied here."
    if _are_counts(query) and not _are_counts(reference):
        return (
            "holds raw counts, and the reference was normalised. Normalise the query in the same way, usually with "
            "`sc.pp.normalize_total` and `sc.pp.log1p`."
        )
    if _are_counts(reference) and not _are_counts(query) and query.any():
        return "is normalised, and the reference's PCA was made from raw counts. Give it the query's counts."
    ours, theirs = query.max(), reference.max()
    if (ours > _MOST_LOGARITHM) != (theirs > _MOST_LOGARITHM) and not _comparable(query, reference):
        return (
            f"reaches {ours:.3g} where the reference's values reach {theirs:.3g}. Prepare both in the same way: "
            "only one of them seems to have been through `sc.pp.log1p`."
        )
    return None


def _comparable(query: np.ndarray, reference: np.ndarray) -> bool:
    """Compare typical cells' largest values, which do not grow with the number of cells."""
    low, high = sorted(np.median(values.max(axis=1)) for values in (query, reference))
    return bool(high <= _MOST_PEAK_RATIO * low)


def _are_counts(values: np.ndarray) -> bool:
    """Most, not all: values that were clipped do not come back whole."""
    found = values[np.abs(values) > ROUNDING]
    return bool(found.size and (np.abs(found - found.round()) < ROUNDING).mean() > 0.5)


def _transformation(values: np.ndarray) -> str | None:
    """Return what was done to normalised counts, if the values tell.

    Undone in the right way, the lowest values of a cell are whole multiples of its least, which stood for one count.
    """
    levels = [np.unique(cell[cell > 0].round(4))[:_MOST_STEPS] for cell in values[:_STEPPED_CELLS]]
    if not (levels := [cell for cell in levels if len(cell) > 1]):
        return None
    shares = {}
    for name, inverse in _INVERSES.items():
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.concatenate([inverse(cell[1:]) / inverse(cell[0]) for cell in levels])
            # A step that is lost in rounding, or too high to be measured, says nothing.
            is_whole = (np.abs(steps - steps.round()) < _STEP_ERROR) & (steps > 1.5) & (steps < 100)
        shares[name] = is_whole.mean() if is_whole.sum() > 2 else 0
    best, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    return best if shares[best] > 0.7 and shares[second] < 0.5 else None


def _other_transformation(query: np.ndarray, reference: np.ndarray, ours: str | None, theirs: str | None) -> str | None:
    if ours is not None and theirs is not None and ours != theirs:
        return f"{ours}, and the reference's {theirs}. Prepare the query again from its counts, as the reference was."
    if (either := ours or theirs) not in (None, _LINEAR):
        is_ours_raw, is_theirs_raw = (_are_counts(_undone(values, either)) for values in (query, reference))
        if is_ours_raw != is_theirs_raw:
            return (
                f"was {'not ' * is_ours_raw}normalised before the logarithm, unlike the reference's. Prepare the "
                "query again from its counts, as the reference was."
            )
    return None


def _undone(values: np.ndarray, transformation: str | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.minimum(_INVERSES[transformation or _LOGGED](values), 1e30)


def _other_total(resemblance: Resemblance, transformation: str | None, genes: np.ndarray) -> str | None:
    if transformation is None and len(genes) < _FEWEST_UNSTEPPED_GENES:  # these need not be counts at all
        return None
    transformation = transformation or (_LINEAR if resemblance.reference.max() > _MOST_LOGARITHM else _LOGGED)
    query, reference = _undone(resemblance.query, transformation), _undone(resemblance.reference, transformation)
    if _are_counts(resemblance.reference) or _are_counts(reference):  # no total was set
        return None
    if (ratio := resemblance.total_ratio(query, reference, genes)) is None:
        return None
    return (
        f"Before any logarithm, the query's values are {ratio:.2g} times those of similar cells in the reference, so "
        "its places and labels may be wrong. Give `sc.pp.normalize_total` the same `target_sum` and all genes in "
        "both, run `sc.pp.log1p` equally often, and do not scale the query."
    )


def _padded_batch(resemblance: Resemblance, obs: pd.DataFrame, genes: pd.Index) -> str | None:
    for column, value, cells in _batches(obs):
        if (padded := resemblance.padded_genes(cells)).any():
            return (
                f"In the query's cells whose `obs[{column!r}]` is {value!r}, {padded.sum():,} genes of the PCA are "
                f"zero although similar cells express them: {listed(genes[padded])}. If an outer join padded them in, "
                "these cells will be misplaced. Project each batch on its own."
            )
    return None


def _batches(obs: pd.DataFrame) -> Iterator[tuple[Any, str, np.ndarray]]:
    for column, values in obs.items():
        codes, names = pd.factorize(values.astype(str)) if values.dtype.kind != "f" else (None, ())
        for code, name in enumerate(names if 1 < len(names) <= _MOST_BATCHES else ()):
            if len(cells := np.flatnonzero(codes == code)) >= _SMALLEST_BATCH:
                yield column, str(name), cells
