"""Between reading and writing a map: from the cells to a problem, and from a fit to its record."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from .._adata.read.cells import Cells
from .._adata.read.neighbors import stored_neighbors
from .._adata.store.records import fingerprint, model_entries, new_record
from .._fast.runtime.workers import Workers
from .._method.fit import Fit, is_collapsed
from .._method.inputs.neighbors import find_neighbors, widened_neighbors
from .._method.problem import Graph, Problem
from .._method.settings import Settings


def build_problem(
    cells: Cells, settings: Settings, workers: Workers, *, has_global_term: bool
) -> tuple[Problem, Cells]:
    """Return the problem, and the cells with the stored graph's edges only if they were used."""
    stored, source = stored_neighbors(cells.source, cells.points, settings, has_global_term=has_global_term)
    if stored is None:
        graph = Graph.of(find_neighbors(cells.points, settings, workers), settings, workers)
    else:
        graph = Graph.of(widened_neighbors(cells.points, *stored, workers), settings, workers)
    del stored
    return Problem.build(cells.points, graph, cells.start, settings, workers), replace(cells, source=source)


def map_record(cells: Cells, fit: Fit) -> dict[str, Any]:
    source, model = cells.source, fit.model
    params = {
        "lam": model.lam,
        **asdict(fit.settings),
        **source.representation.params,
        "exaggeration": model.exaggeration,
        "pressure": fit.recipe.pressure,
        "n_iter": fit.recipe.n_iter,
        "ease": model.ease,
        "perplexity": model.perplexity,
        "n_neighbors": model.n_neighbors,
        "graph": "searched" if source.edges is None else "stored",
        "neighbors_key": source.graph.key if source.graph and source.edges else None,
        "init_pos": cells.start.name,
        "n_landmarks": None if cells.landmarks is None else len(cells.landmarks),
    }
    stored_model = {
        **model_entries(model),
        "n_obs": int(source.representation.matrix.shape[0]),
        "fingerprint": fingerprint(cells.values, fit.embedding),
    }
    if cells.landmarks is not None:
        stored_model["landmarks"] = cells.landmarks
    stages = pd.DataFrame(map(asdict, fit.recipe.stages))
    recipe = {
        "method": fit.recipe.method,
        "drops_strangers": fit.settings.drops_strangers,
        "is_evened": fit.recipe.is_evened,
        "stages": stages.set_axis(stages.index.astype(str)),
    }
    cost = {**fit.cost_parts, "total": fit.cost}
    return new_record(
        "map",
        params,
        recipe=recipe,
        cost=cost,
        cost_weights=fit.cost_weights,
        collapsed=is_collapsed(fit),
        model=stored_model,
    )


def anchor_entries(moved: np.ndarray) -> dict[str, float]:
    held = moved[~np.isnan(moved)].astype(np.float64)
    median, high = np.quantile(held, [0.5, 0.9]).tolist()
    return {"n_held": len(held), "n_new": len(moved) - len(held), "median_moved": median, "moved_90th_percentile": high}
