"""One g-SNE run, from a problem to a finished map."""

from dataclasses import dataclass

import numpy as np

from .._progress import ProgressBar
from .cost import global_cost, local_cost, local_normalizer
from .floor import FittedFloor, Floor
from .jit import warn_if_uncached
from .layout import Layout
from .objective import Objective
from .optimizer import descend, schedule
from .preparation import Preparation
from .problem import Problem
from .settings import Settings
from .workers import Workers


@dataclass(frozen=True)
class Model:
    """With the reference cells and their map, all that placing a new cell needs."""

    lam: float
    perplexity: float
    n_neighbors: int
    preparation: Preparation
    floor: float
    z: float
    z_hat_x: float
    z_hat_y: float


@dataclass(frozen=True)
class Fit:
    embedding: np.ndarray
    settings: Settings
    model: Model
    local_cost: float
    global_cost: float

    @property
    def cost(self) -> float:
        return self.local_cost + self.model.lam * self.global_cost


def fit_map(problem: Problem, settings: Settings, workers: Workers, *, progress: bool = False) -> Fit:
    warn_if_uncached()
    target, positions = problem.target, problem.start
    rng = np.random.default_rng(settings.random_state)
    floor = FittedFloor(target, rng) if settings.floor == "fit" else Floor(settings.floor)
    with ProgressBar(settings.n_iter, f"g-SNE, lam={settings.lam:g}", shown=progress) as bar:
        for stage in schedule(settings, len(positions)):
            objective = Objective(problem, settings, floor, stage, positions, workers)
            positions = descend(objective, positions[objective.order], stage, workers, bar.update)[objective.place_of]
            del objective  # its copy of the affinities, before the next is made

    layout = Layout.of(positions)
    model = Model(
        lam=settings.lam,
        perplexity=problem.perplexity,
        n_neighbors=problem.n_neighbors,
        preparation=target.preparation,
        floor=floor.value,
        z=local_normalizer(layout, workers),
        z_hat_x=target.normalizer,
        z_hat_y=layout.global_normalizer(floor.value),
    )
    return Fit(
        positions,
        settings,
        model,
        local_cost(problem.affinities, positions, model.z, workers),
        global_cost(target, positions, floor.value, workers, exact=settings.method == "exact"),
    )
