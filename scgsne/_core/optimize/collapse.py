"""Telling a collapsed map from one that is merely small."""

from ..._errors import CollapseWarning, warn
from ..layout import Layout
from .fit import Fit

# Z / N counts the cells that the kernel cannot tell from a given one. In collapsed maps it was 16 to 100 times
# the perplexity at a width under 2; in healthy maps narrower than 10, at most 6 times.
_MOST_CROWDING = 10.0
_LEAST_WIDTH = 10.0  # without exaggeration, which shrinks a healthy map too
_LEAST_ITERATIONS = 200  # a shorter run is small because it has not yet spread


def is_collapsed(fit: Fit) -> bool:
    model = fit.model
    crowding = model.z / len(fit.embedding) / model.perplexity
    is_blob = crowding > _MOST_CROWDING and _width(fit) < _LEAST_WIDTH / max(1, fit.settings.exaggeration) ** 2
    return bool(is_blob and model.lam > 0 and fit.settings.n_iter >= _LEAST_ITERATIONS)


def warn_if_collapsed(fit: Fit) -> None:
    if is_collapsed(fit):
        other_fixes = "lam='auto'" if isinstance(fit.settings.floor, str) else "floor='fit' or lam='auto'"
        warn(
            f"The map has collapsed into a blob (cells lie {_width(fit):.1f} units apart on average) and has lost many "
            f"of its neighbours. Lower `lam` (now {fit.model.lam:g}) or `perplexity` (now {fit.model.perplexity:g}), "
            f"or pass {other_fixes}.",
            CollapseWarning,
        )


def _width(fit: Fit) -> float:
    return Layout.of(fit.embedding).mean_squared_distance ** 0.5
