"""Time and memory against another checkout of scgsne, taking turns: `python benchmarks/release.py PATH [SET ...]`."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, Simulator, load, publish, serve

ROUNDS = {"pbmc3k": 21, "stephenson_pbmc": 7, "fashion70k": 3, "bodenmiller_cytof": 3, "a million simulated cells": 2}
# Each version answers from a process of its own. The peak of memory is read as Linux reports it.
SERVER = """
import json, sys, time, anndata, numpy as np, scgsne
def kilobytes(name):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name))
def embed(points, **options):
    scgsne.tl.gsne(anndata.AnnData(obsm={"X_pca": points}), n_jobs=int(sys.argv[1]), **options)
embed(np.random.default_rng(0).standard_normal((51_000, 5), np.float32))
for path in sys.stdin:
    points = np.load(path.strip())
    before, began = kilobytes("VmRSS"), time.perf_counter()
    embed(points)
    print(json.dumps([time.perf_counter() - began, (kilobytes("VmHWM") - before) / len(points)]), flush=True)
"""


def ask(server, path):
    print(path, file=server.stdin)
    return json.loads(server.stdout.readline())


def main():
    rows = []
    with (
        serve(ROOT, SERVER) as ours,
        serve(Path(sys.argv[1]).resolve(), SERVER) as theirs,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in sys.argv[2:] or ROUNDS:
            is_simulated = "simulated" in name
            np.save(
                path := Path(folder) / "points.npy",
                Simulator().draw(10**6)[0] if is_simulated else load(name).obsm["X_pca"],
            )
            turns = np.array([[*ask(ours, path), *ask(theirs, path)] for _ in range(ROUNDS[name])])
            seconds, peaks, ratios = turns[:, 0], turns[:, 1], turns[:, 0] / turns[:, 2]
            row = {
                "data": name,
                "seconds": f"{np.median(seconds):.2f}",
                "over the other's": f"{np.median(ratios):.2f}",
                "range over the turns": f"{ratios.min():.2f} to {ratios.max():.2f}",
            }
            peak = {
                "peak kB a cell (the other's)": f"{peaks[0]:.2f} ({turns[0, 3]:.2f})"
            }  # later turns reuse freed memory
            rows.append(row | (peak if is_simulated else {}))
            print(rows[-1], flush=True)
            if is_simulated:
                publish("million", [{"data": name, "seconds": row["seconds"], "peak kB a cell": f"{peaks[0]:.2f}"}])


if __name__ == "__main__":
    main()
