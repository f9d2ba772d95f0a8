"""What Numba compiles at the first call, against another checkout: `python benchmarks/first_call.py PATH`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, THREADS, load, publish

SETS = ("pbmc3k", "stephenson_pbmc", "fashion70k")  # larger data take paths that compile more
FIRST_CALL = """
import sys, anndata, numpy as np, scgsne
from numba.core import event
with event.install_timer("numba:compile", print):
    scgsne.tl.gsne(anndata.AnnData(obsm={"X_pca": np.load(sys.argv[1])}), n_jobs=int(sys.argv[2]))
"""


def seconds_compiling(checkout, points):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "points.npy", points)
        environment = os.environ | {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_CALL, path, str(THREADS)]
        return float(subprocess.run(command, env=environment, cwd=checkout, capture_output=True, check=True).stdout)


def main():
    rows = []
    for name in SETS:
        points = load(name).obsm["X_pca"]
        turns = [[seconds_compiling(each, points) for each in (ROOT, Path(sys.argv[1]).resolve())] for _ in range(5)]
        ours, theirs = np.min(turns, axis=0)  # a busy machine only ever adds
        print(f"{name}: {ours / theirs:.2f} of the other checkout's time")
        rows.append({"data": name, "seconds compiling": f"{ours:.1f}"})
    publish("first_call", rows)


if __name__ == "__main__":
    main()
