"""What `sc.pp.scale` did to each gene, worked out from its traces: it records neither its centring nor its clipping."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from ..._reference.recipe import ROUNDING, Scaling

_USUAL_MAX_VALUE = 10.0  # in the tutorials of scanpy and Seurat
_UNIT_ERROR = 2e-5  # of a standard deviation of 1, in float32


def clipped_like(scaling: Scaling, scaled: np.ndarray) -> Scaling:
    top, bottom = float(scaled.max()), float(scaled.min())
    if _is_max_value(scaled, top):  # older scanpy clipped only from above
        return replace(scaling, low=-top if bottom >= -top else -np.inf, high=top)
    return replace(scaling, low=bottom, high=-bottom) if -bottom > top and _is_max_value(-scaled, -bottom) else scaling


def _is_max_value(scaled: np.ndarray, top: float) -> bool:
    reaching = scaled[:, scaled.max(axis=0) == top]
    spread = scaled.std(axis=0, ddof=1)
    if (np.abs(spread - 1) < _UNIT_ERROR).mean() > 0.1:  # all scaled cells are here, and only clipping narrows a gene
        return bool(reaching.std(axis=0, ddof=1).min() < 1 - _UNIT_ERROR)
    # Genes that a single cell expresses end at the same value without any clipping.
    has_other_values = ((reaching > reaching.min(axis=0)) & (reaching < top)).any()
    return bool(np.float32(top) == np.float32(round(top, 2)) or (reaching.shape[1] > 1 and has_other_values))


def recorded_scaling(values: np.ndarray, mean: np.ndarray, std: np.ndarray) -> Scaling | None:
    """Return the scaling that gave these values, or None if `mean` and `std` are from scaling some other matrix."""
    spread = values.std(axis=0)
    telling = (spread > 0) & (values.max(axis=0) < values.max())  # clipping narrows a gene
    if not telling.any():
        telling = spread > 0
    from_scaled, from_unscaled = (np.median(np.abs(np.log(s[telling]))) for s in (spread, spread / std))
    if from_unscaled < from_scaled:
        return None
    return clipped_like(Scaling(mean if values.min() < 0 else np.zeros_like(mean), std), values)


def guessed_scalings(
    expression: np.ndarray, mean: np.ndarray, std: np.ndarray, misfit: Callable[[np.ndarray], float]
) -> Iterator[Scaling]:
    """Yield guesses for a scaled matrix that was not kept, the usual ones first. `misfit` judges such a matrix."""
    shifts = mean, np.zeros_like(mean)
    yield Scaling(mean, std)
    yield from (Scaling(shift, std, -_USUAL_MAX_VALUE, _USUAL_MAX_VALUE) for shift in shifts)
    for shift in shifts:
        if (top := np.abs(unclipped := Scaling(shift, std).apply(expression)).max()) > 1:
            best = minimize_scalar(
                lambda bound, values: misfit(values.clip(-bound, bound)), bounds=(0.5, top), args=(unclipped,)
            ).x
            yield Scaling(shift, std, -best, best)


def scaling_between(expression: np.ndarray, scaled: np.ndarray) -> Scaling:
    """Fit a line for each gene, leaving out clipped values. The caller checks the result against the PCA."""
    bounds = clipped_like(Scaling.none(scaled.shape[1]), scaled)
    inside = (bounds.low < scaled) & (scaled < bounds.high)
    x, z = np.ma.array(expression, mask=~inside), np.ma.array(scaled, mask=~inside)
    varies = np.ma.filled((np.ma.ptp(x, axis=0) > ROUNDING) & (np.ma.ptp(z, axis=0) > ROUNDING), False)
    std = np.where(varies, np.ma.filled(x.std(axis=0) / z.std(axis=0), 1.0), _rare_gene_std(expression, scaled))
    return replace(bounds, shift=np.ma.filled(x.mean(axis=0) - z.mean(axis=0) * std, 0.0), std=std)


def _rare_gene_std(expression: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """Where every cell that expresses a gene was clipped, take the sample's own, but small enough to clip them."""
    least = np.where(expression > 0, expression, np.inf).min(axis=0)
    std = np.minimum(expression.std(axis=0, ddof=1), least / np.maximum(np.ptp(scaled, axis=0), ROUNDING))
    return np.where(std > 0, std, 1.0)
