"""Threads for one run.

Blocks whose bounds can change a result are cut alike for any number of threads, so no result depends on it.
Numba's own pool is not used: its layers abort on concurrent calls (workqueue) or after a fork (GNU OpenMP).
Nor is `concurrent.futures`, whose bookkeeping in Python took 4% of each iteration.
"""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import joblib
import numba
import numpy as np
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

from ..._checks import as_integer
from ..._errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[], object]
Outcome = BaseException | Task | None  # an item's error, a call for help with nested work, or an item that is done

BLOCK_ROWS = 4096
_blas_lock = threading.Lock()


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Return a thread count: Numba's for None, counted back from all cores if negative, never more than the cores."""
    if n_jobs is None:
        n_jobs = _numba_threads()
    elif (n_jobs := as_integer("n_jobs", n_jobs, -(2**16))) == 0:
        raise InputError("`n_jobs` must not be 0. Pass a number of threads, -1 for all cores, or None.")
    cores = joblib.cpu_count()  # honours CPU affinity and container quotas
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def _numba_threads() -> int:
    try:
        numba.threading_layer()
    except ValueError:  # not started, so never changed; asking would start it and make a later fork unsafe
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return numba.get_num_threads()


def blocks(total: int, size: int = BLOCK_ROWS) -> list[slice]:
    """Cut a range into near-equal slices of at most `size`."""
    count = max(1, -(-total // max(1, size)))
    return [slice(total * k // count, total * (k + 1) // count) for k in range(count)]


def iteration_blocks(n_cells: int) -> list[slice]:
    """Blocks for work repeated at each iteration: few, since every call hands the GIL over, yet inside L2."""
    return blocks(n_cells, n_cells // 4 + 1 if 2**15 < n_cells < 2**17 else 2**15)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its rounding depends on how many it has. The limit is process-wide."""
    with _blas_lock, _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    """NumPy's and SciPy's, which are loaded by now. Looking for them takes 3% of a small map's time."""
    return ThreadpoolController().select(user_api="blas")


class Once(Generic[Result]):
    """A task that keeps its result for whoever calls it next. `functools.cache` takes too long to set up."""

    def __init__(self, task: Callable[[], Result]) -> None:
        self._task = task
        self._results: list[Result] = []

    def __call__(self) -> Result:
        if not self._results:
            self._results.append(self._task())
        return self._results[0]


class Workers:
    """The calling thread and, inside the `with` block, `n_jobs - 1` helpers."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.count = resolve_n_jobs(n_jobs)
        self._requests: SimpleQueue[Task | None] = SimpleQueue()
        self._caller: SimpleQueue[Outcome] | None = None  # where the outermost `map` waits
        self._helpers = [
            threading.Thread(target=self._serve, name="scgsne", daemon=True) for _ in range(self.count - 1)
        ]

    def __enter__(self) -> Self:
        for helper in self._helpers:
            helper.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for _ in self._helpers:
            self._requests.put(None)
        for helper in self._helpers:
            helper.join()

    def run(self, tasks: Sequence[Task]) -> None:
        self.map(operator.call, tasks)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run `task` on each item and return the results in order. An error or Ctrl-C drops what has not begun.

        A task may call `map` again: it gets whichever threads are idle, and never waits for a busy one.
        """
        if self.count == 1 or len(items) == 1:
            return [task(item) for item in items]
        results: list[Any] = [None] * len(items)

        def perform(position: int) -> None:
            results[position] = task(items[position])

        # A call for help can lie unanswered for long. It holds only this list, so that it keeps no array alive.
        waiting: list[Task] = [partial(perform, position) for position in reversed(range(len(items)))]
        outcomes: SimpleQueue[Outcome] = SimpleQueue()

        def work() -> None:
            try:
                while (job := _pop(waiting)) is not None:
                    job()
                    outcomes.put(None)
            except BaseException as error:
                waiting.clear()
                outcomes.put(error)

        if caller := self._caller:
            caller.put(work)
        try:
            self._caller = caller or outcomes
            for _ in range(min(self.count, len(items)) - 1):
                self._requests.put(work)
            work()
            for _ in items:
                while callable(outcome := outcomes.get()):
                    outcome()
                if outcome is not None:
                    raise outcome
        finally:
            waiting.clear()
            if not caller:
                self._caller = None
        return results

    def take(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return `values[rows]`, several times as quickly. In any mode but its default, `take` needs no buffer."""
        values, taken = np.ascontiguousarray(values), np.empty((len(rows), *values.shape[1:]), values.dtype)
        self.map(lambda some: values.take(rows[some], 0, taken[some], "wrap"), blocks(len(rows), 4 * BLOCK_ROWS))
        return taken

    def _serve(self) -> None:
        while (request := self._requests.get()) is not None:
            request()


ALONE = Workers(1)  # just the calling thread


def _pop(waiting: list[Task]) -> Task | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
