"""One g-SNE run, from a problem to a finished map."""

from dataclasses import dataclass

import numpy as np

from ..._errors import CollapseWarning, warn
from ..._fast.layout import Layout
from ..._fast.runtime.jit import warn_if_uncached
from ..._fast.runtime.workers import Workers
from ..._progress import ProgressBar
from ..model import Model
from ..problem import Problem
from ..settings import Settings
from ..terms import repulsion
from .frame import framed
from .schedule import Run

# Z / N counts the cells that the kernel cannot tell from a given one. In collapsed maps it was 16 to 100 times
# the perplexity at a width under 2; in healthy maps narrower than 10, at most 6 times.
_MOST_CROWDING = 10.0
_LEAST_WIDTH = 10.0  # without exaggeration, which shrinks a healthy map too
_LEAST_ITERATIONS = 200  # a shorter run is small because it has not yet spread


@dataclass(frozen=True)
class Fit:
    embedding: np.ndarray
    settings: Settings
    model: Model
    cost_parts: dict[str, float]  # before they are weighted
    cost_weights: dict[str, float]

    @property
    def cost(self) -> float:
        return sum(self.cost_weights[part] * value for part, value in self.cost_parts.items())


def fit_map(problem: Problem, lam: float, settings: Settings, workers: Workers, *, progress: bool = False) -> Fit:
    warn_if_uncached()
    long_distances = problem.long_distances
    with ProgressBar(settings.n_iter, f"g-SNE, lam={lam:g}", shown=progress) as bar:
        run = Run(lam, settings, workers, bar.update)
        positions, floor = run.optimize(problem)

    settings, layout = run.settings, Layout.of(positions)
    embedding, unit = framed(positions, problem, settings)
    model = Model(
        lam=lam,
        perplexity=problem.perplexity,
        n_neighbors=problem.n_neighbors,
        preparation=long_distances.preparation,
        floor=floor.value,
        z=repulsion.normalizer(layout, workers),
        z_hat_x=long_distances.normalizer,
        z_hat_y=layout.global_normalizer(floor.value),
        denoised=problem.in_input_order(long_distances.charges[:, 1:], workers) if settings.denoise else None,
        exaggeration=settings.exaggeration,
        ease=settings.ease,
        unit=unit,
    )
    parts: dict[str, float] = {}
    weights: dict[str, float] = {}
    for term, setup in problem.setups(lam, settings, workers).items():
        if (value := term.value(setup, layout, model)) is not None:
            parts[term.part], weights[term.part] = parts.get(term.part, 0.0) + value, setup.weight
    return Fit(problem.in_input_order(embedding, workers), settings, model, parts, weights)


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
    return float(2 * fit.embedding.var(axis=0, ddof=1, dtype=np.float64).sum()) ** 0.5 / fit.model.unit
