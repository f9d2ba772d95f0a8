"""What the first call after installing costs. Larger data take paths that compile more."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import THREADS, load, publish, timed
from numba.core import event

import scgsne

SETS, ROUNDS = ("pbmc3k", "stephenson_pbmc", "bodenmiller_cytof"), 3


def first_call(name):
    adata, compiling = load(name), []
    with event.install_timer("numba:compile", compiling.append):
        first, second = (timed(lambda: scgsne.tl.gsne(adata, n_jobs=THREADS, copy=True))[0] for _ in range(2))
    return *compiling, first - second


def with_empty_cache(name):
    with (
        tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"],
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        return process.submit(first_call, name).result()


def main():
    rows = []
    for name in SETS:
        compiling, excess = np.median([with_empty_cache(name) for _ in range(ROUNDS)], axis=0)
        rows.append(
            {"data": name, "seconds compiling": f"{compiling:.1f}", "seconds over the second call": f"{excess:.1f}"}
        )
    publish("first_call", rows)


if __name__ == "__main__":
    main()
