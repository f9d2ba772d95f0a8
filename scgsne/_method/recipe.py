"""What a fit will do, as a list of stages. Every choice of the schedule is made here, and the optimiser makes none."""

from dataclasses import dataclass, replace
from typing import Literal

from .. import _regimes as regimes
from .settings import Settings

SKETCHED_SHARE = 1 / 6
_EARLY_ITERATIONS = _SETTLING_ITERATIONS = 100  # at most, and at least
_LEAST_SKETCHED_ITERATIONS = 50
_LEAST_OWN_SHARE = 0.26  # of the iterations, which are run on all cells after a sketch
_GATHERING = 1.8  # the exaggeration between the early stage and the last
_MOMENTUM = 0.8
_LATE_MOMENTUM = 0.9  # for a narrow map keeps fewer neighbours. At 0.93 none settles
_HASTE, _HASTE_AFTER_A_SKETCH = 1.2, 3.6  # times the learning rate that is stable on a small map
_HASTY_LAM = 5.0  # past it haste fades, since a map that λ collapses is as stiff as a small one
_GLOBAL_REFRESH = 10  # recall is within 1% of refreshing at each iteration
_GLOBAL_REFRESH_AFTER_A_SKETCH = 30  # the map then only grows; the cost ends within 0.2% of that at 10
_TENSION, _HALF_LAM = 2400.0, 5.0  # β grows with λ as the stretch does, and levels off with it
_DENSITY = 0.45  # at 1, noisy data lose a sixth of their neighbours
_ANCHOR = 60.0

Method = Literal["g-SNE", "published g-SNE", "t-SNE"]
Origin = Literal["start", "anchors", "sketch", "stage"]


@dataclass(frozen=True)
class Stage:
    """docs/stored.md explains each field."""

    name: Literal["early", "middle", "last"]
    begins_from: Origin
    depth: int  # 0 for all cells, 1 for a sketch of them, 2 for a sketch of that
    n_cells: int
    n_iter: int
    learning_rate: float
    momentum: float
    # The weights of the terms. The repulsion's is 1.
    exaggeration: float
    lam: float
    tension: float
    density: float
    anchor: float
    lets_go: bool  # tension levels off on long edges
    is_eased: bool  # `lam` is multiplied by the ease of the map at which the stage begins
    # How forces are summed.
    sums: Literal["all pairs", "mesh", "tree"]
    n_rough: int  # the first iterations, in which the mesh or the tree is coarser
    repulsion_refresh: int  # iterations for which one result serves, at most
    global_refresh: int
    wraps: bool  # the mesh is padded less
    is_threaded: bool

    def on(self, n_cells: int) -> "Stage":
        """Return the stage for the number of cells that a sketch turned out to have."""
        return replace(self, n_cells=n_cells, learning_rate=self.learning_rate * (n_cells / self.n_cells))


@dataclass(frozen=True)
class Recipe:
    method: Method
    stages: tuple[Stage, ...]


def recipe_for(lam: float, settings: Settings, n_cells: int, start: str) -> Recipe:
    """`start` is the name of where the cells begin."""
    method: Method = "t-SNE" if not lam else "published g-SNE" if settings.is_published else "g-SNE"
    is_ours = method == "g-SNE"
    may_sketch = settings.takes_shortcuts and start != "array"  # in a start that is given, every cell's place counts
    gathering = max(settings.exaggeration, min(_GATHERING, settings.early_exaggeration) if is_ours else 1)

    def stage(
        name: Literal["early", "middle", "last"], origin: Origin, depth: int, n_iter: int, exaggeration: float
    ) -> Stage:
        size, is_last, follows_sketch = round(n_cells * SKETCHED_SHARE**depth), name == "last", origin == "sketch"
        haste = 1 + ((_HASTE_AFTER_A_SKETCH if follows_sketch else _HASTE) - 1) * _HASTY_LAM / max(lam, _HASTY_LAM)
        # The stable rate falls as exaggeration or λ stiffens the forces.
        stiffness = exaggeration + lam if name == "early" else (exaggeration + lam / 10) / haste
        n_settling = n_iter // 3 if follows_sketch else max(_SETTLING_ITERATIONS, settings.n_iter // 5)
        sums = _sums(settings, size)
        return Stage(
            name=name,
            begins_from=origin,
            depth=depth,
            n_cells=size,
            n_iter=n_iter,
            learning_rate=size / (4 * stiffness) if settings.learning_rate == "auto" else settings.learning_rate,
            momentum=_LATE_MOMENTUM if follows_sketch or (is_ours and name != "early") else _MOMENTUM,
            exaggeration=exaggeration,
            lam=lam,
            tension=settings.tension * min(1, size / regimes.TAUT_CELLS) ** 3 * _TENSION * lam / (lam + _HALF_LAM),
            density=_DENSITY * settings.density * is_last,  # radii mean little until the map has spread
            anchor=_ANCHOR * (settings.anchor_weight or 0),
            lets_go=is_last,  # a trajectory that tore sooner would not mend
            is_eased=is_last and is_ours,
            sums=sums,
            n_rough=max(0, n_iter - n_settling * is_last),
            repulsion_refresh=2 if settings.takes_shortcuts else 1,
            global_refresh=_GLOBAL_REFRESH_AFTER_A_SKETCH if follows_sketch else _GLOBAL_REFRESH,
            wraps=settings.takes_shortcuts and lam >= 1,  # the global term then decides where far cells lie
            is_threaded=sums != "mesh" or size > regimes.ONE_THREAD_CELLS,
        )

    def laid_out(depth: int, n_iter: int) -> list[Stage]:
        if start == "anchor":  # laid out already; exaggeration would cost 4% of the neighbours
            return [stage("middle", "anchors", depth, n_iter, settings.exaggeration)]
        n_early = min(_EARLY_ITERATIONS, settings.n_iter // 5, n_iter)
        return [
            stage("early", "start", depth, n_early, max(settings.early_exaggeration, settings.exaggeration)),
            stage("middle", "stage", depth, n_iter - n_early, gathering),
        ]

    def sketched(depth: int, n_iter: int, most: int) -> tuple[list[Stage], int] | None:
        """Return the stages on sketches of the cells at this depth, and the iterations left for these cells."""
        size = n_cells * SKETCHED_SHARE**depth
        # Their share falls smoothly with the cells, so that no size brings a step in quality.
        n_own = round(n_iter * max(_LEAST_OWN_SHARE, 0.6 * regimes.SKETCHED_CELLS / size))
        n_before = min(n_iter - n_own, most)
        if not may_sketch or size < regimes.SKETCHED_CELLS or n_before < _LEAST_SKETCHED_ITERATIONS:
            return None
        if smaller := sketched(depth + 1, n_before, n_before):
            return [*smaller[0], stage("middle", "sketch", depth + 1, smaller[1], gathering)], n_own
        return laid_out(depth + 1, n_before), n_own

    half = settings.n_iter // 2  # more iterations on a sketch gain nothing
    if sketch := sketched(0, settings.n_iter, half):
        stages = [*sketch[0], stage("last", "sketch", 0, sketch[1], settings.exaggeration)]
    else:
        stages = [*laid_out(0, half), stage("last", "stage", 0, settings.n_iter - half, settings.exaggeration)]
    return Recipe(method, tuple(stages))


def _sums(settings: Settings, n_cells: int) -> Literal["all pairs", "mesh", "tree"]:
    is_small = n_cells <= regimes.ALL_PAIRS_CELLS[settings.n_components]
    if settings.method == "exact" or (settings.method == "auto" and is_small):
        return "all pairs"
    return "mesh" if settings.n_components == 2 else "tree"
