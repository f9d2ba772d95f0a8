"""One walk along the edges of P, for the attraction and for tension: reading an edge costs more than either pull."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ... import _regimes as regimes
from ..._fast.layout import Layout
from ..._fast.runtime.jit import inline, kernel
from ..._fast.runtime.simd import LANES, Vector, between, eight, load_eight, prefetch, take_rows, total
from ..._fast.runtime.workers import Once, blocks

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # where each row starts, the neighbours, and their weights

LEVELS = 255  # an edge's overlap J is kept in one byte
_BLOCK_EDGES, _EDGES_AHEAD = 2**18, 128
_CACHED_CELLS = regimes.CACHED_CELLS


def edges_of(affinities: sparse.csr_array) -> Edges:
    """Unsigned indices spare a kernel the test for negative ones."""
    neighbors = affinities.indices.astype(np.int32, copy=False).view(np.uint32)
    return affinities.indptr.astype(np.uint64), neighbors, affinities.data


class Walk:
    def __init__(
        self, affinities: sparse.csr_array, overlaps: np.ndarray | None = None, *, is_even: bool = False
    ) -> None:
        self._blend = (0.0, 1 / affinities.nnz) if is_even else (1.0, 0.0)  # tension's weight is a p + b
        row_starts, neighbors, weights = edges_of(affinities)
        self._edges = row_starts, _filled_up(neighbors), _filled_up(weights)
        self._overlaps = None if overlaps is None else _filled_up(overlaps)
        n_cells = affinities.shape[0]
        self._blocks = blocks(n_cells, _BLOCK_EDGES * n_cells // affinities.nnz)

    def tasks(
        self, layout: Layout, slack: float = 0, reach: float = np.inf
    ) -> tuple[np.ndarray, list[Once[tuple[float, float]]]]:
        """Return an array for each cell's attraction and tension's pull F, and tasks that fill it as `_pull` says."""
        positions = layout.positions
        pulls = np.empty((2, *positions.shape), np.float32)
        pull = partial(
            _pull, positions, layout.centre, self._edges, self._overlaps, (float(slack), 1 / reach, *self._blend)
        )
        return pulls, [Once(partial(pull, rows.start, rows.stop, pulls)) for rows in self._blocks]


def _filled_up(by_edge: np.ndarray) -> np.ndarray:
    """The kernel reads eight edges at a time, and a handful of cells can have fewer."""
    return by_edge if len(by_edge) >= LANES else np.resize(by_edge, LANES)


@kernel
def _pull(
    positions: np.ndarray,
    axes: tuple[Any, ...],
    edges: Edges,
    overlaps: Any,
    shape: tuple[float, ...],
    first: int,
    stop: int,
    pulls: np.ndarray,
) -> tuple[float, float]:
    """Return m T, and the sum over the edges of F's pull times their length. Only the length of `axes` counts."""
    row_starts, neighbors, weights = edges
    stretch = work = eight(0)
    latest = len(weights) - LANES  # at which eight edges can begin
    for i in range(first, stop):
        y0, y1, y2 = eight(positions[i, 0]), eight(positions[i, 1]), eight(positions[i, len(axes) - 1])
        a0 = a1 = a2 = f0 = f1 = f2 = eight(0)
        last = np.int64(row_starts[i + 1])
        for edge in range(np.int64(row_starts[i]), last, LANES):
            if len(positions) > _CACHED_CELLS:  # at a million cells, waiting for neighbours took half of the time
                ahead = edge + _EDGES_AHEAD if edge + _EDGES_AHEAD < latest else latest
                for lane in range(LANES):
                    prefetch(positions, len(axes) * neighbors[np.uint64(ahead + lane)])
            start = edge if edge < latest else latest
            x0, x1, x2 = take_rows(positions, neighbors, start, axes)
            d0, d1, d2 = y0 - x0, y1 - x1, y2 - x2
            squared = d0 * d0 + d1 * d1
            if len(axes) == 3:
                squared = squared + d2 * d2
            p = between(load_eight(weights, start), edge - start, last - start)
            attraction = p / (eight(1) + squared)
            a0, a1, a2 = a0 + attraction * d0, a1 + attraction * d1, a2 + attraction * d2
            if overlaps is not None:
                levels = between(load_eight(overlaps, start), edge - start, last - start)
                weight, pull = _tension(p * eight(shape[2]) + eight(shape[3]), levels, squared, shape)
                f0, f1, f2 = f0 + pull * d0, f1 + pull * d1, f2 + pull * d2
                stretch, work = stretch + weight * squared, work + pull * squared
        pulls[0, i, 0], pulls[0, i, 1] = total(a0), total(a1)
        pulls[1, i, 0], pulls[1, i, 1] = total(f0), total(f1)
        if len(axes) == 3:
            pulls[0, i, 2], pulls[1, i, 2] = total(a2), total(f2)
    return float(total(stretch)), float(total(work))


@inline
def _tension(p: Vector, levels: Vector, squared: Vector, shape: tuple[float, ...]) -> tuple[Vector, Vector]:
    """Return an edge's part of T over u, and its slope in u, as in `tension.py`. `shape` begins u₀, 1 / u₁."""
    twice_overlap = levels * eight(2 / LEVELS)
    root_of_trust = twice_overlap * twice_overlap
    # With g = u² / (u + u₀), one division gives both u / (u + u₀) and 1 / (1 + g / u₁).
    slackened = squared + eight(shape[0])
    inverse = eight(1) / (slackened + squared * squared * eight(shape[1]))
    weight = p * root_of_trust * root_of_trust * squared * inverse
    return weight, weight * inverse * (slackened + eight(shape[0]))
