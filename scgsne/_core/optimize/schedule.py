"""The stages of a run."""

from dataclasses import dataclass, replace

from ..settings import Settings

_EXAGGERATED_ITERATIONS = _SETTLING_ITERATIONS = 100
_MOMENTUM = 0.8
_MOMENTUM_AFTER_A_SKETCH = 0.9  # few iterations are left for the map to spread; at 0.95 it no longer settles
_MOMENTUM_UNDER_TENSION = 0.85  # tension slows the spreading of the map, and a narrow map keeps fewer neighbours


@dataclass(frozen=True)
class Stage:
    n_iter: int
    exaggeration: float
    learning_rate: float
    n_rough: int  # the first iterations, in which forces may be approximate
    momentum: float = _MOMENTUM
    follows_sketch: bool = False


def schedule(lam: float, settings: Settings, n_cells: int, n_iter: int, *, settles: bool) -> list[Stage]:
    """Return the early stage and the late one. Only a map that `settles` needs exact forces at the end."""
    n_early = min(_EXAGGERATED_ITERATIONS, settings.n_iter // 5, n_iter)
    exaggeration = max(settings.early_exaggeration, settings.exaggeration)
    early = Stage(n_early, exaggeration, _rate(settings, n_cells, exaggeration + lam), n_early)
    n_settling = max(_SETTLING_ITERATIONS, n_iter // 5) if settles else 0
    late = _late_stage(
        lam,
        settings,
        n_cells,
        n_iter - n_early,
        n_settling,
        _MOMENTUM_UNDER_TENSION if lam and settings.tension else _MOMENTUM,
    )
    return [stage for stage in (early, late) if stage.n_iter]


def after_sketch(lam: float, settings: Settings, n_cells: int, n_iter: int, *, settles: bool) -> list[Stage]:
    stage = _late_stage(lam, settings, n_cells, n_iter, n_iter // 3 if settles else 0, _MOMENTUM_AFTER_A_SKETCH)
    return [replace(stage, follows_sketch=True)]


def _late_stage(lam: float, settings: Settings, n_cells: int, n_iter: int, n_settling: int, momentum: float) -> Stage:
    rate = _rate(settings, n_cells, settings.exaggeration + lam / 10)
    return Stage(n_iter, settings.exaggeration, rate, max(0, n_iter - n_settling), momentum)


def _rate(settings: Settings, n_cells: int, stiffness: float) -> float:
    """The stable rate falls as exaggeration or λ stiffens the forces."""
    return n_cells / (4 * stiffness) if settings.learning_rate == "auto" else settings.learning_rate
