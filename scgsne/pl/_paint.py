"""The colour that each label and each number gets. It is worked out once, for all panels of a colouring."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from .._adata.read.colors import Coloring
from .._errors import InputError
from .._looks import category_colors

if TYPE_CHECKING:
    from matplotlib.colors import Normalize

_GREYS = ("#e8e8e8", "#d0d0d0", "#b8b8b8")
_ALIKE = 0.06  # a distance in RGB under which a label's dots would be taken for the grey


def label_colors(name: str, coloring: Coloring, palette: Any) -> list[str]:
    """Read `palette` as scanpy does: the name of a colour map, a dict by label, or a list or cycler to repeat."""
    from matplotlib import colormaps
    from matplotlib.colors import is_color_like, to_hex

    labels = [str(label) for label in coloring.values.categories]
    if palette is None:
        return category_colors(coloring.stored_colors, len(labels))
    colors: list[Any]
    if isinstance(palette, Mapping):
        named = {str(label): color for label, color in palette.items()}
        colors = [named.get(label) for label in labels]
    elif isinstance(palette, str):
        colors = list(colormaps[palette](np.linspace(0, 1, len(labels)))) if palette in colormaps else [palette]
    else:
        colors = list(palette.by_key().get("color", ()) if hasattr(palette, "by_key") else palette)
    colors = list(islice(cycle(colors or [None]), len(labels)))
    for label, color in zip(labels, colors, strict=True):
        if not is_color_like(color):
            raise InputError(f"`palette` gives the label {label!r} of {name!r} {color!r}, which is not a colour.")
    return category_colors(colors if isinstance(palette, Mapping) else list(map(to_hex, colors)), len(labels))


def grey_beside(colors: list[str]) -> str:
    """Return the lightest grey that no label could be taken for."""
    from matplotlib.colors import to_rgba_array

    gaps = np.linalg.norm(to_rgba_array(_GREYS)[:, None, :3] - to_rgba_array(colors)[:, :3], axis=2)
    return _GREYS[gaps.min(axis=1, initial=_ALIKE).argmax()]


def color_scale(values: np.ndarray, options: Mapping[str, Any]) -> "Normalize":
    """Return a scale of some length. matplotlib would stretch one of none both ways, and a silent gene look induced."""
    from matplotlib.colors import Normalize, TwoSlopeNorm

    known = values[np.isfinite(values)]
    known = known if len(known) else np.zeros(1)
    low, high, centre = (_limit(name, options.get(name), known) for name in ("vmin", "vmax", "vcenter"))
    fixed = [limit for name in ("vmin", "vcenter", "vmax") if isinstance(limit := options.get(name), int | float)]
    if fixed != sorted(fixed):
        raise InputError(f"`vmin`, `vcenter` and `vmax` must rise, and they are {fixed}.")
    if (norm := options.get("norm")) is not None:
        if not isinstance(norm, Normalize) or (low, high, centre) != (None, None, None):
            raise InputError("`norm` must be a `matplotlib.colors.Normalize`, and come without vmin, vmax or vcenter.")
        norm = deepcopy(norm)  # or one gene's range would stay in it for the next
        norm.autoscale_None(known)
        if not norm.scaled() or norm.vmin == norm.vmax:  # a logarithmic one has no place for 0
            norm.autoscale(np.append(known, [known.max() + 1, 10 * abs(known.max()) + 10]))
        return norm
    if centre is not None:
        reach = np.abs(known - centre).max() or 1.0
        low = next(end for end in (low, known.min(), centre - reach) if end is not None and end < centre)
        high = next(end for end in (high, known.max(), centre + reach) if end is not None and end > centre)
        return TwoSlopeNorm(centre, low, high)
    if low is None:
        low = min(known.min(), 0.0) if np.ptp(known) == 0 else known.min()
        low = high - 1 if high is not None and high < low else low
    return Normalize(low, next(end for end in (high, known.max(), low + 1) if end is not None and end > low))


def _limit(name: str, limit: Any, known: np.ndarray) -> float | None:
    if limit is None:
        return None
    try:
        if isinstance(limit, str) and limit.startswith("p"):
            return float(np.percentile(known, float(limit[1:])))
        return float(limit(known) if callable(limit) else limit)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`{name}` must be a number, a percentile such as 'p99', or a function of the values, not {limit!r}."
        ) from error
