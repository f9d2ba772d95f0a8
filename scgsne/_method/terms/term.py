"""What a term of the cost is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import Once, Task, Workers, blocks
from ..model import Model
from ..problem import Problem
from ..recipe import Stage


class Iteration(NamedTuple):
    number: int  # from 0 in each stage
    layout: Layout
    floor: float


class Work(NamedTuple):
    """The tasks of all forces run side by side. Then `add_to(gradient, rows)` adds ∂C/∂y for the cells `rows`."""

    tasks: list[Task]
    add_to: Callable[[np.ndarray, slice], None]

    @staticmethod
    def of(solve: Callable[[], np.ndarray]) -> "Work":
        """Return the work of one task, which finds ∂C/∂y for all cells."""
        slopes = Once(solve)
        return Work([slopes], lambda gradient, rows: add_scaled(gradient, 1, slopes()[rows]))


class Force(Protocol):
    def at(self, now: Iteration) -> Work: ...


@dataclass(frozen=True)
class FixedMap:
    """A finished map. For a projection, the bounds of its layout include the margin that new cells may enter."""

    layout: Layout
    charges: np.ndarray
    model: Model
    workers: Workers


class NewCells(NamedTuple):
    """A row a cell: where its reference neighbours lie on the map, its p_j for them, and its U."""

    neighbors: np.ndarray
    weights: np.ndarray
    receivers: np.ndarray


Field = Callable[[np.ndarray, NewCells], np.ndarray]  # from the positions of new cells to their slopes


Costs = dict[str, tuple[float, float]]  # for each part of the record's cost, a weight and a value


class Term(ABC):
    is_far_reaching = False  # its field changes so little over a few steps that it need not be read at each

    @abstractmethod
    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        """Return the slope of the term at the stage's weight, or None if that is 0."""

    @abstractmethod
    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        """Return what the term adds to the cost of the finished map."""

    def field(self, fixed: FixedMap) -> Field | None:
        """Return what a new cell feels, if anything. It must be fit to pickle, for Dask's workers."""
        return None


def by_axis(positions: np.ndarray) -> np.ndarray:
    """Return a row an axis, so that a loop over all pairs vectorises. A plane is padded with a flat third axis."""
    axes = np.zeros((3, len(positions)), positions.dtype)
    axes[: positions.shape[1]] = positions.T
    return axes


def pair_blocks(n_cells: int) -> list[slice]:
    return blocks(n_cells, 2**19 // n_cells)


def add_scaled(gradient: np.ndarray, factor: float, values: np.ndarray, origin: tuple[np.float32, ...] = ()) -> None:
    """Add factor · (values − origin), several times quicker than NumPy does to rows of two."""
    _add_scaled(gradient.reshape(-1), float(factor), values.reshape(-1), origin or (np.float32(0),) * values.shape[1])


@kernel
def _add_scaled(slopes: np.ndarray, factor: float, values: np.ndarray, origin: tuple[np.float32, ...]) -> None:
    for i in range(len(values) // len(origin)):
        for axis in range(len(origin)):
            slopes[i * len(origin) + axis] += np.float32(factor) * (values[i * len(origin) + axis] - origin[axis])
