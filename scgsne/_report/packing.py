"""Numbers and text, made small for the page. page/cells.js unpacks them."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np

_MOST_STEPS = 2**36  # from the median; a float64 still has the digits for a value so far from the lowest
_STRAY_GAP = 10  # times the range of the values before it


def pack(values: np.ndarray, step: float) -> dict[str, Any]:
    """Round to whole steps above the lowest value, from 1, with 0 for what is missing. Like bytes go together.

    Values too far out for steps, such as a sentinel of 1e38, are listed in `far`, and take the numbers after `top`.
    """
    values = values.astype(np.float64)
    is_known = np.isfinite(values)
    middle = np.quantile(np.unique(values[is_known]), 0.5, method="lower") if is_known.any() else 0.0
    is_near = (values >= middle - _MOST_STEPS * step) & (values <= middle + _MOST_STEPS * step)
    low = float(values[is_near].min(initial=middle))
    steps = np.zeros(len(values), "<u8")
    steps[is_near] = np.round((values[is_near] - low) / step) + 1
    top = int(steps.max())
    far, places = np.unique(values[is_known & ~is_near], return_inverse=True)
    steps[is_known & ~is_near] = top + 1 + places
    width = max(1, -(-int(steps.max()).bit_length() // 8))
    planes = steps.view(np.uint8).reshape(-1, 8)[:, :width].T
    scale = {"low": low, "step": float(step), "top": top, "far": far.tolist()}
    return {"bytes": deflated(planes.tobytes()), "width": width, **scale}


def deflated(raw: bytes) -> str:
    return b64encode(zlib.compress(raw)).decode()


def fine_step(values: np.ndarray, n_steps: int) -> float:
    """Return a step that cuts the crowded part of the values into so many, however far out some others lie."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < 2 or (distinct % 1 == 0).all():
        return 1.0
    with np.errstate(over="ignore"):
        gap = np.quantile(np.diff(distinct), 0.25, method="lower")
    return max(float(gap) * len(distinct) / n_steps, 1e-300)


def usual_range(known: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest value, less a minority that a wide gap parts from the rest."""
    ends = []
    for values in (-known, known):
        distinct = np.unique(values)
        start = max(min(len(distinct) // 4, len(distinct) - 2), 0)
        middle = max(len(distinct) // 2, start + 1)
        with np.errstate(over="ignore"):
            is_wide = np.diff(distinct[middle:]) > _STRAY_GAP * (distinct[middle:-1] - distinct[start])
        cuts = (last for last in distinct[middle:-1][is_wide] if np.mean(values > last) < 0.5)
        ends.append(float(next(cuts, distinct[-1])))
    return -ends[0] + 0.0, ends[1]
