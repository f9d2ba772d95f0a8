"""Repulsion between all cells: the cost log Z with Z = Σ w, and the force −4 Σ_j w_ij² (y_i − y_j) / Z."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ... import _regimes as regimes
from ..._fast.layout import Layout
from ..._fast.mesh.cauchy import SPACING, CauchySolver, Potential
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import ALONE, Task, Workers
from ..._fast.tree.octree import Octree
from ..._fast.tree.sums import OPENING, tree_of, tree_sums, tree_sums_at
from ..problem import Problem
from ..recipe import Stage
from .term import Costs, Field, FixedMap, Force, Iteration, NewCells, Term, Work, by_axis, pair_blocks

# Of the rough mesh, by whether the map is exaggerated. One that is not has a finer grain, and at 120 loses 1% of it.
_EDGES_PER_NODE = {False: 12, True: 120}
_ROUGH_OPENING = 0.5
_SPACING_FOR_NEW_CELLS = 0.5  # finer than in a fit, since the field is built only once
_LEAST_EXTENT = 20.0  # a smaller map changes its shape too quickly


class Repulsion(Term):
    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        return {"local": (1.0, math.log(fixed.model.z))}

    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        if stage.sums == "all pairs":
            return ExactRepulsion()
        rough_nodes = (problem.affinities.nnz / _EDGES_PER_NODE[stage.exaggeration > 1]) ** 0.5
        fast = (
            TreeRepulsion(workers, n_rough=stage.n_rough)
            if stage.sums == "tree"
            else MeshRepulsion(workers, n_rough=stage.n_rough, rough_nodes=rough_nodes)
        )
        return EverySecondIteration(fast, 0) if stage.repulsion_refresh == 2 else fast

    def field(self, fixed: FixedMap) -> Field:
        strength = np.float32(len(fixed.layout.positions) / fixed.model.z)
        if fixed.layout.positions.shape[1] == 3:
            return partial(_from_tree, tree_of(fixed.layout), strength)
        return partial(_from_mesh, CauchySolver(fixed.workers, _SPACING_FOR_NEW_CELLS).solve(fixed.layout), strength)


def _from_tree(tree: Octree, strength: np.float32, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    return -2 * strength * tree_sums_at(tree, positions, OPENING)[:, :3]


def _from_mesh(solved: Potential, strength: np.float32, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    return replace(solved, ripple=0.0).slopes(positions, float(strength), ALONE)  # a new cell has no charge on the mesh


def normalizer(layout: Layout, stage: Stage, workers: Workers) -> float:
    """Z: over all pairs if the forces were, or could have been."""
    if stage.sums != "all pairs" and stage.n_cells > regimes.ALL_PAIRS_CELLS[layout.positions.shape[1]]:
        if stage.sums == "tree":
            return _total(tree_sums(layout, OPENING, workers))
        return CauchySolver(workers).solve(layout).normalizer
    tasks, sums = _pair_sums(layout)
    workers.run(tasks)
    return _total(sums)


class ExactRepulsion:
    def at(self, now: Iteration) -> Work:
        tasks, sums = _pair_sums(now.layout)

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            gradient -= 4 / _total(sums) * sums[rows, : gradient.shape[1]]

        return Work(tasks, add_to)


class MeshRepulsion:
    """With φ(y) = Σ_j w(y − y_j), the sum is −½ ∇φ(y_i)."""

    def __init__(
        self, workers: Workers, spacing: float = SPACING, *, n_rough: int = 0, rough_nodes: float = math.inf
    ) -> None:
        """In its first `n_rough` iterations the mesh is coarsened towards `rough_nodes` a side."""
        self._workers, self._solver = workers, CauchySolver(workers, spacing)
        self._n_rough, self._rough_nodes = n_rough, rough_nodes

    def at(self, now: Iteration) -> Work:
        node_budget = self._rough_nodes if now.number < self._n_rough else math.inf

        def solve() -> np.ndarray:
            solved = self._solver.solve(now.layout, node_budget)
            return solved.slopes(now.layout.positions, 2 / solved.normalizer, self._workers)

        return Work.of(solve)


class TreeRepulsion:
    def __init__(self, workers: Workers, opening: float = OPENING, *, n_rough: int = 0) -> None:
        self._workers, self._opening, self._n_rough = workers, opening, n_rough

    def at(self, now: Iteration) -> Work:
        opening = _ROUGH_OPENING if now.number < self._n_rough else self._opening

        def solve() -> np.ndarray:
            sums = tree_sums(now.layout, opening, self._workers)
            return np.float32(-4 / _total(sums)) * sums[:, :3]

        return Work.of(solve)


def _pair_sums(layout: Layout) -> tuple[list[Task], np.ndarray]:
    """Return tasks, and the array that they fill as `_sum_pairs` says."""
    axes = by_axis(layout.positions)
    sums = np.empty((axes.shape[1], 4), axes.dtype)
    return [partial(_sum_pairs, axes, rows.start, sums[rows]) for rows in pair_blocks(len(sums))], sums


def _total(sums: np.ndarray) -> float:
    return float(sums[:, 3].sum(dtype=np.float64))


@kernel
def _sum_pairs(axes: np.ndarray, first: int, sums: np.ndarray) -> None:
    """Fill in Σ_j w² (y_i − y_j) and, in a fourth column, Σ_j w, for the cells from `first` on."""
    zero, one = axes.dtype.type(0), axes.dtype.type(1)
    for row in range(len(sums)):
        i = first + row
        y0, y1, y2 = axes[0, i], axes[1, i], axes[2, i]
        g0 = g1 = g2 = total = zero
        for j in range(axes.shape[1]):
            d0, d1, d2 = y0 - axes[0, j], y1 - axes[1, j], y2 - axes[2, j]
            w = one / (one + d0 * d0 + d1 * d1 + d2 * d2)
            total += w if j != i else zero
            g0 += w * w * d0
            g1 += w * w * d1
            g2 += w * w * d2
        sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3] = g0, g1, g2, total


class EverySecondIteration:
    """The work of `force` serves for two iterations, so what it adds must not be read from the map a second time."""

    def __init__(self, force: Force, turn: int) -> None:
        """It is done in those whose number leaves the remainder `turn`, so that two such forces can take turns."""
        self._force, self._turn = force, turn
        self._work: Work | None = None

    def at(self, now: Iteration) -> Work:
        if self._work and now.number % 2 != self._turn and now.layout.extent > _LEAST_EXTENT:
            return Work([], self._work.add_to)
        self._work = self._force.at(now)
        return self._work
