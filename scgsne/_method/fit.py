"""One g-SNE run, from a problem to a finished map."""

from dataclasses import dataclass, replace

import numpy as np

from .._errors import CollapseWarning, warn
from .._fast.layout import Layout
from .._fast.runtime.jit import warn_if_uncached
from .._fast.runtime.workers import Workers
from .._progress import ProgressBar
from .inputs.affinities import evened
from .model import Model
from .optimize.frame import framed
from .optimize.run import run
from .problem import Problem
from .recipe import Recipe, recipe_for
from .settings import Settings
from .terms import TERMS, repulsion
from .terms.term import FixedMap

# Z / N counts the cells that the kernel cannot tell from a given one. In collapsed maps it was 16 to 100 times
# the perplexity at a width under 2; in healthy maps narrower than 10, at most 6 times.
_MOST_CROWDING = 10.0
_LEAST_WIDTH = 10.0  # without exaggeration, which shrinks a healthy map too
_LEAST_ITERATIONS = 200  # a shorter run is small because it has not yet spread


@dataclass(frozen=True)
class Fit:
    embedding: np.ndarray
    settings: Settings
    recipe: Recipe  # as it ran
    model: Model
    cost_parts: dict[str, float]  # before they are weighted
    cost_weights: dict[str, float]

    @property
    def cost(self) -> float:
        return sum(self.cost_weights[part] * value for part, value in self.cost_parts.items())


def fit_map(problem: Problem, lam: float, settings: Settings, workers: Workers, *, progress: bool = False) -> Fit:
    warn_if_uncached()
    long_distances = problem.long_distances
    recipe = recipe_for(lam, settings, len(problem.start), problem.start_name)
    if recipe.is_evened:
        problem = replace(problem, affinities=evened(problem.affinities, workers))
    with ProgressBar(recipe.n_iter, f"g-SNE, lam={lam:g}", shown=progress) as bar:
        positions, floor, recipe = run(recipe, problem, settings, workers, bar.update)

    last, layout = recipe.stages[-1], Layout.of(positions)
    embedding, unit = framed(positions, problem, settings)
    model = Model(
        lam=lam,
        perplexity=problem.perplexity,
        n_neighbors=problem.n_neighbors,
        preparation=long_distances.preparation,
        floor=floor.value,
        z=repulsion.normalizer(layout, last, workers),
        z_hat_x=long_distances.normalizer,
        z_hat_y=layout.global_normalizer(floor.value),
        denoised=problem.in_input_order(long_distances.charges[:, 1:], workers) if settings.denoise else None,
        exaggeration=last.exaggeration,
        ease=last.lam / lam if lam else 1.0,
        unit=unit,
    )
    parts: dict[str, float] = {}
    weights: dict[str, float] = {}
    fixed = FixedMap(layout, long_distances.charges, model, workers)
    for term in TERMS:
        for part, (weight, value) in term.costs(problem, last, fixed).items():
            parts[part], weights[part] = parts.get(part, 0.0) + value, weight
    return Fit(problem.in_input_order(embedding, workers), settings, recipe, model, parts, weights)


def is_collapsed(fit: Fit) -> bool:
    model = fit.model
    crowding = model.z / len(fit.embedding) / model.perplexity
    is_blob = crowding > _MOST_CROWDING and _width(fit) < _LEAST_WIDTH / model.exaggeration**2
    # Under a fitted floor, a small and even cloud is the true picture of featureless data.
    is_lams_doing = model.lam > 0 and not isinstance(fit.settings.floor, str)
    return bool(is_blob and is_lams_doing and fit.recipe.n_iter >= _LEAST_ITERATIONS)


def warn_if_collapsed(fit: Fit) -> None:
    if is_collapsed(fit):
        warn(
            f"The map has collapsed into a blob (cells lie {_width(fit):.1f} units apart on average) and has lost many "
            f"of its neighbours. Lower `lam` (now {fit.model.lam:g}) or `perplexity` (now {fit.model.perplexity:g}), "
            "or pass floor='fit' or lam='auto'.",
            CollapseWarning,
        )


def _width(fit: Fit) -> float:
    return Layout.of(fit.embedding).mean_squared_distance ** 0.5 / fit.model.unit
