"""One g-SNE run, from a problem to a finished map."""

from dataclasses import dataclass

import numpy as np

from ..._progress import ProgressBar
from ..inputs.problem import Problem
from ..layout import Layout
from ..model import Model
from ..runtime.jit import warn_if_uncached
from ..runtime.workers import Workers
from ..settings import Settings
from ..terms import TERMS, repulsion
from ..terms.term import FinishedMap
from .run import optimize


@dataclass(frozen=True)
class Fit:
    embedding: np.ndarray
    settings: Settings
    model: Model
    cost_parts: dict[str, float]  # all but the local one before they are multiplied by λ

    @property
    def cost(self) -> float:
        return sum(value if part == "local" else self.model.lam * value for part, value in self.cost_parts.items())


def fit_map(problem: Problem, lam: float, settings: Settings, workers: Workers, *, progress: bool = False) -> Fit:
    warn_if_uncached()
    long_distances = problem.long_distances
    with ProgressBar(settings.n_iter, f"g-SNE, lam={lam:g}", shown=progress) as bar:
        positions, floor = optimize(problem, lam, settings, workers, bar.update)

    layout = Layout.of(positions)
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
    )
    finished = FinishedMap(problem, layout, model, settings, workers)
    cost_parts = dict.fromkeys((term.PART for term in TERMS), 0.0)
    for term in TERMS:
        cost_parts[term.PART] += term.value(finished)
    return Fit(problem.in_input_order(positions, workers), settings, model, cost_parts)
