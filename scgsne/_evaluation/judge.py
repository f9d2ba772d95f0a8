"""Data and maps compared on the same samples of cells, or of populations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .._checks import as_choice, as_integer, as_seed
from .._errors import InputError
from .._fast.sampling import stream
from .._progress import ProgressBar
from ..topology._measures import MAX_RTD_POINTS, area_under, count_bars, rtd_of_ranks, wasserstein_distance
from ..topology._order_complex import edge_ranks, load_engine, n_edges, point_limit, rips_bars
from .scores import Recall, Trustworthiness, merge_correlation, rank_correlation
from .survey import Populations, Survey

MIN_SAMPLE = 4
_MAX_SAMPLES = 1000
_ENOUGH_CELLS_EACH = 10  # so that a half of the cells still has five for each population
BASELINES = ("shuffled", "random")
BETTER = {
    **dict.fromkeys(("trustworthiness", "recall", "distance_correlation", "h0_correlation"), "higher"),
    **dict.fromkeys(("betti_distance", "wasserstein", "rtd"), "lower"),
}
_RECALL_NEIGHBORS = 10
# A baseline's RTD takes four times as long as a map's and lies many errors from it, so it gets fewer samples.
_BASELINE_RTDS = 5

Distances = Callable[[Populations], np.ndarray]  # from a sample to its condensed distances


@dataclass(frozen=True)
class SamplingPlan:
    """How cells are sampled and measured. `scgsne.tl.compare_topology` documents each field."""

    n_samples: int = 20
    sample_size: int = 100
    max_dim: int = 3
    order: str = "nearest"
    random_state: int = 0
    level: str = "auto"

    @classmethod
    def checked(
        cls, n_samples: Any, sample_size: Any, max_dim: Any, order: Any, random_state: Any, level: Any = "auto"
    ) -> Self:
        limit = min(point_limit(max_dim, order), MAX_RTD_POINTS)
        if as_integer("sample_size", sample_size, MIN_SAMPLE) > limit:
            raise InputError(
                f"sample_size={sample_size} would take too long: with max_dim={max_dim} and order={order!r} the "
                f"largest allowed is {limit}. Draw more samples instead."
            )
        return cls(
            as_integer("n_samples", n_samples, 1, _MAX_SAMPLES),
            int(sample_size),
            int(max_dim),
            as_choice("order", order, ("nearest", "farthest")),
            as_seed(random_state),
            as_choice("level", level, ("auto", "populations", "cells")),
        )

    def draw(self, n_cells: int) -> np.ndarray:
        """Return a row of cells a sample. If one sample holds every cell, more would only repeat it."""
        if n_cells <= self.sample_size:
            return np.arange(n_cells)[None]
        rng = stream(self.random_state, "samples")
        return np.sort([rng.choice(n_cells, self.sample_size, replace=False) for _ in range(self.n_samples)], axis=1)

    def level_for(self, n_cells: int) -> str:
        if self.level == "auto":
            return "populations" if n_cells >= _ENOUGH_CELLS_EACH * self.sample_size else "cells"
        if self.level == "populations" and n_cells < 2 * self.sample_size:
            raise InputError(
                f"{self.sample_size} populations need at least {2 * self.sample_size} cells, and there are {n_cells}. "
                "Lower `sample_size`, or pass level='cells'."
            )
        return self.level


@dataclass(frozen=True)
class Shape:
    """The topology of one representation, on each sample."""

    density: np.ndarray
    betti: np.ndarray  # sample, dimension from 1, density
    loops: list[np.ndarray]  # the H1 diagram of each sample

    @property
    def integrated(self) -> np.ndarray:
        return area_under(self.betti, self.density)


@dataclass(frozen=True)
class Verdict:
    shape: Shape
    scores: dict[str, np.ndarray]  # a value a sample


@dataclass(frozen=True)
class _Measured:
    """Condensed distances, a list a sample. The two are the same where single cells are compared."""

    cells: list[np.ndarray]
    units: list[np.ndarray]


def between_means(points: np.ndarray) -> Distances:
    return lambda sample: pdist(sample.means(points))


class Judge:
    """Measures the data once, then any number of maps against it."""

    def __init__(self, survey: Survey, plan: SamplingPlan, distances: Distances | None = None) -> None:
        load_engine("gudhi")  # if it is missing, say so before the work
        data = survey.points
        self._n_cells, self._plan, self._workers = len(data), plan, survey.workers
        self.samples = plan.draw(len(data))
        self._cells = self._units = [Populations.of_single_cells(cells) for cells in self.samples]
        of_cells = of_units = distances or between_means(data)
        if plan.level_for(len(data)) == "populations":
            populations = survey.populations(plan.sample_size, plan.n_samples, plan.random_state)
            if all(len(sample.sizes) == plan.sample_size for sample in populations):  # few distinct cells give fewer
                self._units, of_units = populations, distances or between_means(survey.smoothed)
        self.level = "cells" if self._units is self._cells else "populations"
        self._truth = self._measure(of_cells, of_units)
        self.shape = self._shape(self._truth.units)
        self._recall = Recall.of_survey(survey, min(_RECALL_NEIGHBORS, (len(data) - 1) // 2), plan.random_state)
        self._trust = Trustworthiness(survey, self._recall.cells, plan.random_state)

    def verdicts(self, maps: Mapping[str, np.ndarray], *, progress: bool) -> dict[str, Verdict]:
        """Judge these maps, and then the baselines."""
        rng = stream(self._plan.random_state, "baselines")
        judged = {name: partial(self.verdict, embedding) for name, embedding in maps.items()}
        judged |= {"shuffled": partial(self._shuffled, rng), "random": partial(self._random, rng)}
        verdicts = {}
        with ProgressBar(len(judged), "topology", shown=progress) as bar:
            for name, judge in judged.items():
                verdicts[name] = judge()
                bar.update()
        return verdicts

    def verdict(self, embedding: np.ndarray) -> Verdict:
        measured = self._measure(lambda sample: pdist(sample.medians(embedding)))
        return self._verdict(self._recall.nearest(embedding), measured, self._shape(measured.units))

    def _random(self, rng: np.random.Generator) -> Verdict:
        """Judge Gaussian points in the plane. A population gets one point: a median would reveal its size."""
        noise = rng.standard_normal((self._n_cells, 2))
        measured = self._measure(lambda sample: pdist(noise[sample.cells[: len(sample.sizes)]]))
        return self._verdict(self._recall.at_random(rng), measured, self._shape(measured.units), _BASELINE_RTDS)

    def _shuffled(self, rng: np.random.Generator) -> Verdict:
        """Judge the right shapes on the wrong cells: each sample of the data against the one before it."""

        def unpaired(samples: list[np.ndarray]) -> list[np.ndarray]:
            order = rng.permutation(self.samples.shape[1])
            return [squareform(squareform(sample)[np.ix_(order, order)]) for sample in (samples[-1], *samples[:-1])]

        shape = self.shape
        return self._verdict(
            self._recall.at_random(rng),
            _Measured(unpaired(self._truth.cells), unpaired(self._truth.units)),
            Shape(shape.density, np.roll(shape.betti, 1, axis=0), [shape.loops[-1], *shape.loops[:-1]]),
            _BASELINE_RTDS,
        )

    def _verdict(self, nearest: np.ndarray, measured: _Measured, shape: Shape, n_rtds: int | None = None) -> Verdict:
        pairs = list(zip(self._truth.units, measured.units, strict=True))
        scores = {
            "trustworthiness": _dealt(self._trust.of(nearest), len(pairs)),
            "recall": _dealt(self._recall.kept(nearest), len(pairs)),
            "distance_correlation": list(map(rank_correlation, self._truth.cells, measured.cells)),
            "betti_distance": area_under(np.abs(shape.betti - self.shape.betti), shape.density).sum(axis=1),
            "wasserstein": list(map(wasserstein_distance, shape.loops, self.shape.loops)),
            "rtd": self._workers.map(lambda pair: rtd_of_ranks(*map(edge_ranks, pair)), pairs[:n_rtds]),
            "h0_correlation": [merge_correlation(*pair) for pair in pairs],
        }
        return Verdict(shape, {name: np.asarray(values) for name, values in scores.items()})

    def _measure(self, of_cells: Distances, of_units: Distances | None = None) -> _Measured:
        cells = self._workers.map(of_cells, self._cells)
        return _Measured(
            cells, cells if self.level == "cells" else self._workers.map(of_units or of_cells, self._units)
        )

    def _shape(self, distances: list[np.ndarray]) -> Shape:
        plan, total = self._plan, n_edges(self.samples.shape[1])
        bars = self._workers.map(
            lambda sample: rips_bars(edge_ranks(sample, plan.order), range(1, plan.max_dim + 1)), distances
        )
        curves = [count_bars(by_dimension, total) for by_dimension in bars]
        loops = [by_dimension[0] / total for by_dimension in bars]
        return Shape(curves[0].density, np.array([curve.betti for curve in curves], np.int32), loops)


def _dealt(scores: np.ndarray, n_samples: int) -> np.ndarray:
    """Scores of neighbours need more cells than the samples hold. Theirs are dealt out into as many hands."""
    hand_means = np.array([hand.mean() for hand in np.array_split(scores, min(n_samples, len(scores)))])
    return hand_means + (scores.mean() - hand_means.mean())  # hands differ in size by one


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis. One sample says nothing of its own error, so that gives NaN."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(axis=0, ddof=1) / len(values) ** 0.5


def score_table(verdicts: Mapping[Any, Verdict]) -> dict[str, list[float]]:
    """Return the mean of each score and its standard error, as columns with a row a verdict."""
    columns: dict[str, list[float]] = {}
    for verdict in verdicts.values():
        for name, values in verdict.scores.items():
            columns.setdefault(name, []).append(float(values.mean()))
            columns.setdefault(f"{name}_se", []).append(float(standard_error(values)))
    return columns
