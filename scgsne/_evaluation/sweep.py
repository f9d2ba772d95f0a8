"""Maps at several λ, and the rule that picks one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._fast.runtime.workers import Workers
from .._method.fit import Fit, fit_map, is_collapsed
from .._method.problem import Problem
from .._method.settings import Settings, as_lam
from .judge import Judge, SamplingPlan, Verdict, score_table, standard_error
from .survey import Survey

DEFAULT_LAMS = (0.0, 1.0, 2.5, 5.0, 10.0)
MOST_TRUST_LOST = 0.02  # against λ = 0. Real data lose up to 0.01 at λ ≤ 10, and reach this at about 300


@dataclass(frozen=True)
class Sweep:
    fits: dict[float, Fit]
    verdicts: dict[float, Verdict]
    best_lam: float

    @property
    def best(self) -> Fit:
        return self.fits[self.best_lam]

    def summary(self) -> pd.DataFrame:
        lams = list(self.fits)
        collapsed = [is_collapsed(fit) for fit in self.fits.values()]
        return pd.DataFrame({"lam": lams, **score_table(self.verdicts), "collapsed": collapsed}, index=lams)


def as_lams(lams: Any) -> list[float]:
    """Return distinct values in increasing order, with 0 among them."""
    if isinstance(lams, str) or not isinstance(lams, Iterable) or not (lams := list(lams)):
        raise InputError(f"`lams` must be a list of numbers, such as (0, 1, 5), not {lams!r}.")
    return sorted({0.0, *(as_lam(lam, "lams") for lam in lams)})


def sweep(
    points: np.ndarray,
    problem: Problem,
    settings: Settings,
    lams: Iterable[float],
    plan: SamplingPlan,
    workers: Workers,
    *,
    progress: bool,
) -> Sweep:
    judge = Judge(Survey(points, workers), plan)
    fits = {lam: fit_map(problem, lam, settings, workers, progress=progress) for lam in lams}
    verdicts = {lam: judge.verdict(fit.embedding) for lam, fit in fits.items()}
    healthy = {lam: verdicts[lam].scores for lam, fit in fits.items() if not is_collapsed(fit)}
    return Sweep(fits, verdicts, recommend_lam(healthy))


def recommend_lam(scores: Mapping[float, Mapping[str, np.ndarray]]) -> float:
    """Among the λ that keep neighbourhoods, return the smallest within one paired standard error of the lowest RTD."""
    least = scores[0]["trustworthiness"].mean() - MOST_TRUST_LOST
    rtds = {lam: score["rtd"] for lam, score in scores.items() if score["trustworthiness"].mean() >= least}
    lowest = min(rtds.values(), key=np.mean)
    return min(lam for lam, rtd in rtds.items() if np.mean(rtd - lowest) <= np.nan_to_num(standard_error(rtd - lowest)))


def default_sweep(
    points: np.ndarray, problem: Problem, settings: Settings, workers: Workers, *, progress: bool
) -> Sweep:
    """What `lam="auto"` chooses from."""
    plan = SamplingPlan(random_state=settings.random_state)
    return sweep(points, problem, settings, DEFAULT_LAMS, plan, workers, progress=progress)
