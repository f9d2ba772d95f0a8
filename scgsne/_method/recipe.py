"""What a fit will do, as a list of stages. Every choice of the schedule is made here, and the optimiser makes none."""

from dataclasses import dataclass, replace
from typing import Literal

from .. import _regimes as regimes
from .settings import Settings

SKETCHED_SHARE = 1 / 6
_ITERATIONS, _MORE_ITERATIONS = 240, 280  # t-SNE, and a map that must grow from a sketch, settle later
_MOST_EARLY_ITERATIONS = 100
_LEAST_SKETCHED_ITERATIONS = 20  # in the early stage. A shorter one leaves a sketch no shape to hand on
_MOST_OWN_SHARE = 0.75  # of the iterations after the early stage. The rest let a sketch spread
_CALM_ITERATIONS = 24  # without them cells are left in mid-swing, as dust, and a large map loses a tenth of its recall
# Six times the cells make a t-SNE map 2.5 times as wide, and an exaggerated one hardly wider. From too wide a start,
# the clusters of noisy data shrink to dots.
_LEAST_WIDENING, _MORE_WIDENING = 1.25, 1.25
_MOMENTUM = 0.8
_MORE_MOMENTUM = 0.1  # after the early stage, so that the map spreads sooner. At 0.13 none settles
_HASTE, _OUR_HASTE, _MOST_HASTE = 1.2, 1.55, 2.5  # times the learning rate that is stable on a small map
_HASTY_LAM = 5.0  # past it haste and momentum fade, since a map that λ collapses is as stiff as a small one
_GATHERING = 3  # times the early exaggeration. At 2, about as many clusters tear as without the stage
_START_SHARE = 0.2  # the gathering squeezes a noisy trajectory onto a line, and this gives its branches back
_THINNED = ("early", "middle")  # on a sample of the edges, the gathering parts clusters less
_GLOBAL_REFRESH = 10  # recall is within 1% of refreshing at each iteration
_GLOBAL_REFRESH_AFTER_A_SKETCH = 30  # the map then only grows; the cost ends within 0.2% of that at 10
_TENSION, _HALF_LAM = 2640.0, 5.0  # β grows with λ as the stretch does, and levels off with it
_DENSITY = 0.3  # at 0.45, noisy data shed twice the specks
_ANCHOR = 60.0
_EXAGGERATION = 1.48  # at 1.2 a map parts clusters less than UMAP, and at 1.6 it has less room
_PRESSURE = 0.255  # room and separation then both pass UMAP's. They trade about one for one
_DOT = {2: 0.015, 3: 0.0375}  # by the map's axes, at `regimes.PRESSED_CELLS`. At 0.009 a map has twice the specks

Method = Literal["g-SNE", "published g-SNE", "t-SNE"]
Name = Literal["gathering", "early", "middle", "last"]


@dataclass(frozen=True)
class Stage:
    """docs/stored.md explains each field."""

    name: Name
    depth: int  # 0 for all cells, 1 for a sketch of them, 2 for a sketch of that
    n_cells: int
    widening: float  # the factor on the map of the sketch from which it begins
    start_share: float  # the factor on the start, which is added to the map at which the stage ends
    n_iter: int
    learning_rate: float
    momentum: float
    n_calm: int  # the last iterations, in which the steps die down
    # The weights of the terms. The repulsion's is 1.
    exaggeration: float
    lam: float
    tension: float
    density: float
    anchor: float
    pressure: float
    dot: float  # pressure's σ, over the root mean squared distance on the map
    lets_go: bool  # tension levels off on long edges
    is_eased: bool  # `lam` is multiplied by the ease of the map at which the stage begins
    # How forces are summed.
    sums: Literal["all pairs", "mesh", "tree"]
    is_thinned: bool  # a sample of the edges stands for all
    n_rough: int  # the first iterations, in which the mesh or the tree is coarser
    repulsion_refresh: int  # iterations for which one result serves, at most
    global_refresh: int
    is_threaded: bool

    def on(self, n_cells: int) -> "Stage":
        """Return the stage for the number of cells that a sketch turned out to have."""
        return replace(self, n_cells=n_cells, learning_rate=self.learning_rate * (n_cells / self.n_cells))


@dataclass(frozen=True)
class Recipe:
    method: Method
    pressure: float  # the option, as resolved
    is_evened: bool  # the affinities give all cells more nearly the same pull
    stages: tuple[Stage, ...]

    @property
    def n_iter(self) -> int:
        return sum(stage.n_iter for stage in self.stages)


def recipe_for(lam: float, settings: Settings, n_cells: int, start: str) -> Recipe:
    """`start` is the name of where the cells begin."""
    method: Method = "t-SNE" if not lam else "published g-SNE" if settings.is_published else "g-SNE"
    is_ours = method == "g-SNE"
    pressure = float(is_ours) if settings.pressure is None else settings.pressure

    def stage(name: Name, depth: int, n_iter: int, *, follows_sketch: bool = False) -> Stage:
        size, is_last = round(n_cells * SKETCHED_SHARE**depth), name == "last"
        is_early = name in ("gathering", "early")
        # The global term pulls the two ends of a cluster to different sides, and tears it if it has not yet gathered.
        weight, boost = (0.0, _GATHERING) if name == "gathering" else (lam, 1)
        exaggeration = settings.exaggeration or (_exaggeration(size) if is_ours else 1.0)
        exaggeration = max(exaggeration, boost * settings.early_exaggeration) if is_early else exaggeration
        boldness = _HASTY_LAM / max(lam, _HASTY_LAM)
        # After a sketch it rises as the iterations fall. All at once, it would shake dust off the smaller maps.
        hurry = min(_HASTE * size / regimes.SKETCHED_CELLS, _MOST_HASTE) * follows_sketch
        haste = 1 + (max(hurry, _OUR_HASTE if is_ours else _HASTE) - 1) * boldness
        # The stable rate falls as exaggeration or λ stiffens the forces.
        stiffness = exaggeration + weight if is_early else (exaggeration + lam / 10) / haste
        sums, tension = _sums(settings, size), _TENSION * weight / (weight + _HALF_LAM)
        return Stage(
            name=name,
            depth=depth,
            n_cells=size,
            widening=_LEAST_WIDENING + _MORE_WIDENING / exaggeration**4 if follows_sketch else 1.0,
            start_share=_START_SHARE * (name == "gathering"),
            n_iter=n_iter,
            learning_rate=size / (4 * stiffness) if settings.learning_rate == "auto" else settings.learning_rate,
            momentum=_MOMENTUM + _MORE_MOMENTUM * boldness * (follows_sketch or (is_ours and not is_early)),
            n_calm=min(_CALM_ITERATIONS, n_iter // 3) if is_last and not settings.is_published else 0,
            exaggeration=exaggeration,
            lam=weight,
            tension=settings.tension * min(1, size / regimes.TAUT_CELLS) ** 3 * tension,
            density=_DENSITY * settings.density * is_last,  # radii mean little until the map has spread
            anchor=_ANCHOR * (settings.anchor_weight or 0) * is_last,  # which begins by moving a free map onto them
            pressure=0.0 if is_early else _PRESSURE * pressure * min(1, n_cells / regimes.PRESSED_CELLS) ** 0.5,
            dot=_DOT[settings.n_components] * (regimes.PRESSED_CELLS / size) ** 0.3,
            lets_go=is_last,  # a trajectory that tore sooner would not mend
            is_eased=is_last and is_ours,
            sums=sums,
            is_thinned=settings.takes_shortcuts and is_ours and name in _THINNED and size >= regimes.THINNED_CELLS,
            n_rough=n_iter - is_last * n_iter // (3 if follows_sketch else 2),
            repulsion_refresh=2 if settings.takes_shortcuts else 1,
            global_refresh=_GLOBAL_REFRESH_AFTER_A_SKETCH if follows_sketch else _GLOBAL_REFRESH,
            is_threaded=sums != "mesh" or size > regimes.ONE_THREAD_CELLS,
        )

    total = settings.n_iter or (_ITERATIONS if is_ours and n_cells < regimes.SKETCHED_CELLS else _MORE_ITERATIONS)
    n_early = min(_MOST_EARLY_ITERATIONS, total // 5)
    n_gathering = n_early if is_ours and start != "array" else 0
    n_later = total - n_gathering - n_early
    # In a start that is given, every cell's place counts.
    may_sketch = settings.takes_shortcuts and start != "array" and n_early >= _LEAST_SKETCHED_ITERATIONS
    own = _iterations_after_sketches(n_cells, n_later, n_later) if may_sketch else []
    n_middle = n_later - sum(own) if own else total // 2 - n_early
    first: dict[Name, int] = {"gathering": n_gathering, "early": n_early, "middle": n_middle}
    stages = [stage(name, len(own), n_iter) for name, n_iter in first.items()]
    for depth, n_iter in reversed(list(enumerate(own or [n_later - n_middle]))):
        stages.append(stage("middle" if depth else "last", depth, n_iter, follows_sketch=bool(own)))
    return Recipe(method, pressure, is_ours, tuple(stages))


def _iterations_after_sketches(n_cells: float, n_iter: int, n_left: int) -> list[int]:
    """Return those of all cells, of their sketch and so on, for as long as each begins on a sketch.

    Their share falls smoothly with the cells, so that no size brings a step in quality.
    """
    if (fewer := regimes.SKETCHED_CELLS / n_cells) > 1:
        return []
    n_own = min(n_left, round(n_iter * max(min(fewer, _MOST_OWN_SHARE), 0.5 * fewer**0.2)))
    return [n_own, *_iterations_after_sketches(n_cells * SKETCHED_SHARE, n_iter, n_left - n_own)]


def _exaggeration(n_cells: int) -> float:
    """A cell's neighbours reach less far as the cells grow, so they must pull harder to keep clusters apart."""
    usual = 1 + (_EXAGGERATION - 1) * min(1, n_cells / regimes.TAUT_CELLS) ** 0.5
    size = n_cells / regimes.EXAGGERATED_CELLS
    return usual * min((1 + size**2) ** (1 / 3), 1.6 * (1 + size) ** 0.11)  # 2.6 at 70,000 cells, 3.5 at a million


def _sums(settings: Settings, n_cells: int) -> Literal["all pairs", "mesh", "tree"]:
    is_small = n_cells <= regimes.ALL_PAIRS_CELLS[settings.n_components]
    if settings.method == "exact" or (settings.method == "auto" and is_small):
        return "all pairs"
    return "mesh" if settings.n_components == 2 else "tree"
