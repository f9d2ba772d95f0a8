"""What a term of the cost is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ..inputs.problem import Problem
from ..layout import Layout
from ..model import Model
from ..runtime.workers import Task, Workers, blocks
from ..settings import Settings


@dataclass(frozen=True)
class Setup:
    """One stage of a run. Its forces see cell `order[k]` of the problem as row k, as these edges already do."""

    problem: Problem
    order: np.ndarray
    affinities: sparse.csr_array
    overlaps: np.ndarray | None  # None without tension
    lam: float
    tension: float
    all_pairs: bool
    takes_shortcuts: bool
    exaggeration: float
    learning_rate: float
    n_rough: int  # the first iterations, in which forces may be approximate
    follows_sketch: bool  # so the map already has its overall shape
    workers: Workers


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
    starts_first: bool  # its one task is long, and would otherwise leave the other threads waiting

    def plan(self, state: State) -> Plan: ...


@dataclass(frozen=True)
class FinishedMap:
    problem: Problem
    layout: Layout
    model: Model
    settings: Settings
    workers: Workers


@dataclass(frozen=True)
class FixedMap:
    """The reference of a projection. The bounds of its layout include the margin that new cells may enter."""

    layout: Layout
    charges: np.ndarray
    model: Model
    workers: Workers


class NewCell(NamedTuple):
    """Where its reference neighbours lie on the map, its p_j for them, and its U."""

    neighbors: np.ndarray
    weights: np.ndarray
    receiver: np.ndarray


Pair = tuple[np.float32, np.float32]


class Term(Protocol):
    """A module of this package. Its force is None where it is switched off."""

    PART: str  # the entry of `uns["gsne"]["cost"]` that its value counts towards

    def value(self, finished: FinishedMap) -> float: ...

    def force(self, setup: Setup) -> Force | None: ...

    def field(self, fixed: FixedMap) -> Any:
        """Return what `force_on_new_cell` needs of the reference, as numbers and arrays."""

    def force_on_new_cell(self, y: Pair, cell: NewCell, field: Any, slope: Pair) -> Pair:
        """Return `slope` plus this term's, for a new cell at `y`. It is compiled into the projection's kernel."""


def by_axis(positions: np.ndarray) -> np.ndarray:
    """Return a row an axis, so that a loop over cells vectorises. A plane is padded with a flat third axis."""
    axes = np.zeros((3, len(positions)), positions.dtype)
    axes[: positions.shape[1]] = positions.T
    return axes


def pair_blocks(n_cells: int) -> list[slice]:
    return blocks(n_cells, 2**19 // n_cells)
