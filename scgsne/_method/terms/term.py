"""What a term of the cost is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import Task, Workers, blocks
from ..inputs.long_distances import LongDistances
from ..model import Model
from ..settings import Settings


@dataclass(frozen=True)
class Given:
    """The cells as they came, before they are denoised, with their graph."""

    points: np.ndarray
    affinities: sparse.csr_array
    anchors: np.ndarray | None  # where an old map had each cell, or NaN
    settings: Settings
    workers: Workers


@dataclass(frozen=True)
class Stage:
    n_iter: int
    exaggeration: float
    learning_rate: float
    n_rough: int  # the first iterations, in which forces may be approximate
    momentum: float
    follows_sketch: bool = False  # so the map already has its overall shape
    is_last: bool = False


@dataclass(frozen=True)
class Setup:
    """One term's view of a problem. Row k is cell `order[k]` of `long_distances`; all else is in that order already."""

    weight: float
    per_cell: Any  # what the term prepared, or None
    per_edge: Any
    affinities: sparse.csr_array
    long_distances: LongDistances
    order: np.ndarray
    lam: float
    settings: Settings
    workers: Workers

    @property
    def all_pairs(self) -> bool:
        return self.settings.uses_all_pairs(len(self.order))


class State(NamedTuple):
    """One iteration, counted from 0 in each stage."""

    layout: Layout
    iteration: int
    floor: float


class Plan(NamedTuple):
    """The tasks of all forces run side by side. Then `add_to(gradient, rows)` adds ∂C/∂y for the cells `rows`."""

    tasks: list[Task]
    add_to: Callable[[np.ndarray, slice], None]


class Force(Protocol):
    def plan(self, state: State) -> Plan: ...


@dataclass(frozen=True)
class FixedMap:
    """The reference of a projection. The bounds of its layout include the margin that new cells may enter."""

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


class Term(ABC):
    """The cost is the sum of each term's weight times its value."""

    part: str  # the entry of `uns["gsne"]["cost"]` that its value counts towards
    carries: tuple[type["Term"], ...] = ()  # terms whose force is computed with this one's, where it has any weight
    is_far_reaching = False  # its field changes so little over a few steps that it need not be read at each

    def weight(self, lam: float, settings: Settings) -> float:
        """At 0 the term exerts no force."""
        return 1.0

    def per_cell(self, given: Given) -> np.ndarray | None:
        """Return a row a cell. It follows the cells when they are reordered or sketched."""
        return None

    def per_edge(self, affinities: sparse.csr_array, settings: Settings, workers: Workers) -> np.ndarray | None:
        """Return an entry an edge of P. It follows the edges when they are reordered, and is made anew for a sketch."""
        return None

    @abstractmethod
    def value(self, setup: Setup, layout: Layout, model: Model) -> float | None:
        """Return None to leave an unused term out of the record."""

    @abstractmethod
    def force(self, setup: Setup, stage: Stage) -> Force | None:
        """The force is of the value times the weight. A term may sit a stage out."""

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
