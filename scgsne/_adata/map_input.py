"""From an AnnData to the arrays that a fit needs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData

from .._checks import require_variation
from .._core.distances import to_euclidean
from .._core.problem import Graph, Problem
from .._core.runtime.workers import Workers
from .._core.sampling import sample_cells, stream
from .._core.settings import NEIGHBORS_PER_PERPLEXITY, Settings
from .blockwise import require_finite
from .neighbors import find_source_neighbors
from .source import Request, Source, find_source
from .start import read_start


@dataclass(frozen=True)
class MapInput:
    """The cells to fit (all, or the landmarks), their problem, and where both came from."""

    values: np.ndarray  # as stored
    points: np.ndarray  # under the metric
    problem: Problem
    source: Source
    start_name: str
    landmarks: np.ndarray | None

    @classmethod
    def read(
        cls,
        adata: AnnData,
        request: Request,
        init_pos: Any,
        settings: Settings,
        workers: Workers,
        n_landmarks: int | None = None,
    ) -> Self:
        landmarks = None
        if n_landmarks is not None and n_landmarks < adata.n_obs:
            landmarks = np.sort(sample_cells(adata.n_obs, n_landmarks, stream(settings.random_state, "landmarks")))
        settings.require_size(*((adata.n_obs, "the AnnData") if landmarks is None else (len(landmarks), "the sample")))

        start = read_start(adata, init_pos, settings)
        source = find_source(adata, request, workers, NEIGHBORS_PER_PERPLEXITY * (settings.perplexity or 0))
        if landmarks is not None:
            require_finite(source.representation)
            start, source = start.take(landmarks), source.without_graph("Landmarks need a graph of their own")
        values = source.representation.values(landmarks)
        points = to_euclidean(values, source.representation.metric)
        require_variation(points, source.representation.name)
        neighbors, source = find_source_neighbors(source, points, settings, workers)
        graph = Graph.of(neighbors, workers)
        del neighbors
        problem = Problem.build(points, graph, start, settings, workers)
        return cls(values, points, problem, source, start.name, landmarks)
