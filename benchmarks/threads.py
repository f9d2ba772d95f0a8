"""The serial share of a run, neighbour search included, and the speed-up that it allows."""

import time
from unittest import mock

from common import Simulator, cells, load, publish

import scgsne
from scgsne._fast.runtime import workers

PLANNED_THREADS = 16


class Clock:
    """Runs in turn the tasks that threads would share, and keeps the time that they could save."""

    def __init__(self):
        self.shared = self.saved = 0.0

    def map(self, task, items):
        shared_before, began = self.shared, time.perf_counter()
        results, chains = [], [0.0]
        for item in items:
            saved_before, started = self.saved, time.perf_counter()
            results.append(task(item))
            chains.append(time.perf_counter() - started - (self.saved - saved_before))
        self.saved += sum(chains) - max(chains)
        if len(items) > 1:
            self.shared = shared_before + time.perf_counter() - began
        return results


def shares(points):
    """Return the shares of a run that lie outside all shared work, and on its longest chain of tasks."""
    adata, clock = cells(points), Clock()
    with (
        mock.patch.object(workers.Workers, "map", clock.map),
        mock.patch.object(workers, "resolve_n_jobs", return_value=PLANNED_THREADS),
    ):
        began = time.perf_counter()
        scgsne.tl.gsne(adata)
        seconds = time.perf_counter() - began
    return 1 - clock.shared / seconds, 1 - clock.saved / seconds


def main():
    scgsne.tl.gsne(load("fashion70k"))
    rows = []
    for name, points in {
        "fashion70k": load("fashion70k").obsm["X_pca"],
        "a million simulated cells": Simulator().draw(10**6)[0],
    }.items():
        serial, chain = shares(points)
        limits = {f"on {n} cores": f"{1 / (chain + (1 - chain) / n):.1f}" for n in (2, 8, 16)}
        rows.append({"data": name, "serial": f"{serial:.1%}", "longest chain": f"{chain:.1%}", **limits})
    publish("threads", rows)


if __name__ == "__main__":
    main()
