"""Two threads over one, neighbour search included, beside what the host gives two runs that share nothing."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import peers
from common import interleaved, load, publish, timed

ROUNDS = 15


def seconds_alone(points):
    return timed(partial(peers.gsne, points, 1))[0]


def main():
    points = load("fashion70k").obsm["X_pca"]
    shared, busy = [], []

    def two_threads():
        began = time.process_time()
        seconds = timed(partial(peers.gsne, points, 2))[0]
        busy.append((time.process_time() - began) / (2 * seconds))

    with ProcessPoolExecutor(1, get_context("spawn")) as other:

        def two_processes(cells=points):
            theirs = other.submit(seconds_alone, cells)
            return 1 / (1 / seconds_alone(cells) + 1 / theirs.result())

        two_processes(points[:5000])
        runs = {"one": partial(peers.gsne, points, 1), "two": two_threads}
        times, _ = interleaved(runs | {"control": lambda: shared.append(two_processes())}, ROUNDS, budget=np.inf)

    def row(name, seconds):
        low, high = np.quantile(np.divide(times["one"], seconds), [0.25, 0.75])
        return {
            "fashion70k": name,
            "seconds a map": f"{np.median(seconds):.2f}",
            "speed-up": f"{np.median(times['one']) / np.median(seconds):.2f}",
            "quartiles over rounds": "" if seconds is times["one"] else f"{low:.2f} to {high:.2f}",
        }

    rows = [row("one thread", times["one"]), row("two threads", times["two"]), row("two processes of one", shared)]
    rows[1]["threads busy"] = f"{np.median(busy):.0%}"
    publish("threads", rows)


if __name__ == "__main__":
    main()
