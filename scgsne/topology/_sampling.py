"""Data and maps compared on the same samples of cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import pdist

from .._checks import as_choice, as_integer, as_seed
from .._core.sampling import sample_cells
from .._core.workers import Workers
from .._errors import InputError
from .._progress import ProgressBar
from .._scores import RECALL_CELLS, Recall, rank_correlation
from ._betti import area_under, count_bars
from ._diagrams import wasserstein_distance
from ._order_complex import edge_ranks, n_edges, point_limit, rips_bars
from ._rtd import MAX_RTD_POINTS, rtd_of_ranks

MIN_SAMPLE = 4
_RECALL_NEIGHBORS = 10
_MAX_SAMPLES = 1000

Distances = Callable[[np.ndarray], np.ndarray]  # from some cells to their condensed distances


@dataclass(frozen=True)
class Protocol:
    """How cells are sampled and measured. `scgsne.tl.compare_topology` documents each field."""

    n_samples: int = 20
    sample_size: int = 100
    max_dim: int = 3
    order: str = "nearest"
    random_state: int = 0

    @classmethod
    def checked(cls, n_samples: Any, sample_size: Any, max_dim: Any, order: Any, random_state: Any) -> Self:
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
        )

    def draw(self, n_cells: int) -> np.ndarray:
        """Return a row of cells a sample. If one sample holds every cell, more would only repeat it."""
        if n_cells <= self.sample_size:
            return np.arange(n_cells)[None]
        rng = np.random.default_rng(self.random_state)
        return np.sort([rng.choice(n_cells, self.sample_size, replace=False) for _ in range(self.n_samples)], axis=1)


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


def euclidean(points: np.ndarray) -> Distances:
    return lambda cells: pdist(points[cells])


class Judge:
    """Measures the data once, then any number of maps against it."""

    def __init__(self, data: np.ndarray, distances: Distances, protocol: Protocol, workers: Workers) -> None:
        self._protocol, self._workers = protocol, workers
        self.samples = protocol.draw(len(data))
        self._distances = workers.map(distances, list(self.samples))
        self.shape = self._shape(self._distances)
        cells = sample_cells(len(data), RECALL_CELLS, protocol.random_state)
        self._recall = Recall(data, cells, min(_RECALL_NEIGHBORS, (len(data) - 1) // 2), workers)

    def verdicts(self, maps: Mapping[str, tuple[np.ndarray, Distances]], *, progress: bool) -> dict[str, Verdict]:
        verdicts = {}
        with ProgressBar(len(maps), "topology", shown=progress) as bar:
            for name, (points, distances) in maps.items():
                verdicts[name] = self.verdict(points, distances)
                bar.update()
        return verdicts

    def verdict(self, points: np.ndarray, distances: Distances) -> Verdict:
        measured = self._workers.map(distances, list(self.samples))
        shape = self._shape(measured)
        pairs = list(zip(self._distances, measured, strict=True))
        # Recall needs more cells than the samples hold. Its own are dealt out into as many hands.
        hands = np.array_split(recalls := self._recall.of(points), min(len(pairs), len(recalls)))
        hand_means = np.array([hand.mean() for hand in hands])
        scores = {
            "recall": hand_means + (recalls.mean() - hand_means.mean()),  # hands differ in size by one
            "distance_correlation": [rank_correlation(*pair) for pair in pairs],
            "betti_distance": area_under(np.abs(shape.betti - self.shape.betti), shape.density).sum(axis=1),
            "wasserstein": list(map(wasserstein_distance, shape.loops, self.shape.loops)),
            "rtd": self._workers.map(lambda pair: rtd_of_ranks(*map(edge_ranks, pair)), pairs),
        }
        return Verdict(shape, {name: np.asarray(values) for name, values in scores.items()})

    def _shape(self, distances: list[np.ndarray]) -> Shape:
        protocol, total = self._protocol, n_edges(self.samples.shape[1])
        bars = self._workers.map(
            lambda sample: rips_bars(edge_ranks(sample, protocol.order), range(1, protocol.max_dim + 1)), distances
        )
        curves = [count_bars(by_dimension, total) for by_dimension in bars]
        loops = [by_dimension[0] / total for by_dimension in bars]
        return Shape(curves[0].density, np.array([curve.betti for curve in curves], np.int32), loops)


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
