"""What Numba compiles at the first call, against another checkout: `python benchmarks/first_call.py PATH`."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from common import ROOT, THREADS, load, publish

SETS = ("pbmc3k", "stephenson_pbmc", "fashion70k")  # larger data take paths that compile more
FIRST_CALL = """
import sys, anndata, numpy as np, scgsne
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    scgsne.tl.gsne(anndata.AnnData(obsm={"X_pca": np.load(sys.argv[1])}), n_jobs=int(sys.argv[2]))
begun = []
for time, happening in recorder.buffer:
    if happening.is_start:
        begun.append(time)
        continue
    start = begun.pop()
    if not begun:  # a kernel, and not one of its helpers
        print(happening.data["dispatcher"].py_func.__name__, time - start)
"""


def seconds_compiling(checkout, points):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "points.npy", points)
        environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_CALL, path, str(THREADS)]
        lines = subprocess.run(command, env=environment, cwd=checkout, capture_output=True, check=True).stdout
    return pd.read_csv(BytesIO(lines), sep=" ", names=["kernel", "seconds"]).groupby("kernel")["seconds"].sum()


def main():
    rows, checkouts = [], (ROOT, Path(sys.argv[1]).resolve())
    for name in SETS:
        points = load(name).obsm["X_pca"]
        # Compiling takes one core, so the two run side by side and meet the same drift of the machine.
        with ThreadPoolExecutor(2) as pool:
            turns = [list(pool.map(seconds_compiling, checkouts, [points] * 2)) for _ in range(7)]
        # A busy machine only ever adds, and is seldom quiet for a whole run, so each kernel counts at its quickest.
        ours, theirs = (pd.DataFrame(runs).min().sum() for runs in zip(*turns, strict=True))
        print(f"{name}: {ours / theirs:.2f} of the other checkout's time")
        rows.append({"data": name, "seconds compiling": f"{ours:.1f}"})
    publish("first_call", rows)


if __name__ == "__main__":
    main()
