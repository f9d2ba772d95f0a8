"""Passes over all cells of a representation: in memory, or block by block on Dask's current scheduler."""

import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..._checks import as_points, refuse_rows
from ..._fast.distances import to_euclidean
from ..._fast.runtime.workers import ALONE, Workers, blocks
from ..._progress import ProgressBar
from .catalog import Representation

Part = TypeVar("Part")

_PROGRESS_ROWS = 2**15


def require_finite(representation: Representation) -> None:
    if representation.is_dask:
        is_broken = np.concatenate(map_blocks(_is_broken, representation.lazy()))
        refuse_rows(np.flatnonzero(is_broken), representation.name)
    else:
        representation.values()


def for_blocks(
    task: Callable[[np.ndarray, Workers], Part], cells: Representation, workers: Workers, title: str, *, progress: bool
) -> list[Part]:
    """Run a task on each block of cells, between which straight lines follow the metric."""
    if cells.is_dask:
        return map_blocks(_apply_to_block, cells.lazy(), task, cells.name, cells.metric)
    points, parts = cells.values(), []
    with ProgressBar(len(points), title, shown=progress) as bar:
        for rows in blocks(len(points), _PROGRESS_ROWS):
            parts.append(task(to_euclidean(points[rows], cells.metric), workers))
            bar.update(rows.stop - rows.start)
    return parts


def map_blocks(function: Callable[..., Part], array: Any, *arguments: Any) -> list[Part]:
    """Call `function` on each block of whole rows of a Dask array."""
    import dask

    # One key in the graph: each worker fetches it once, and the scheduler can restore it if a worker dies.
    shared = dask.delayed(_Call(function, arguments), name=f"scgsne-reference-{uuid.uuid4().hex}", traverse=False)
    row_blocks = array.rechunk({1: -1}).to_delayed().ravel()
    # Set before `distributed` is imported, this would wipe out the defaults that its import adds.
    quiet = {"distributed.admin.large-graph-warning-threshold": "1TB"} if "distributed" in sys.modules else {}
    with dask.config.set(quiet):
        return list(dask.compute(*(dask.delayed(_Call.on)(shared, block) for block in row_blocks)))


@dataclass(frozen=True, eq=False)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def on(self, block: Any) -> Any:
        return self.function(block, *self.arguments)


def _apply_to_block(block: Any, task: Callable[[np.ndarray, Workers], Part], name: str, metric: str) -> Part:
    with ALONE as workers:  # Dask runs blocks side by side
        return task(to_euclidean(as_points(block, name), metric), workers)


def _is_broken(block: Any) -> np.ndarray:
    return ~np.isfinite(block.toarray() if sparse.issparse(block) else block).all(axis=1)
