"""Whether `check_map` finds faults that are planted in default maps of real data.

`python benchmarks/checks.py PATH [SET ...]` instead times the three checks against another checkout, taking turns.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import scanpy as sc
from common import ROOT, THREADS, load, publish, serve
from sklearn.metrics import roc_auc_score

import scgsne
from scgsne._evaluation.findings import misplaced_pairs

SETS = ("pbmc3k", "pbmc_facs", "paul15", "malaria_berghei", "celegans_embryo")
GROUPS_TRIED = 4  # the largest of each set
TURNS = {"pbmc3k": 3, "stephenson_pbmc": 3, "bodenmiller_cytof": 2}
TOOLS = ("check_map", "find_loops", "compare_topology")
# Each version answers from a process of its own, after a first call that compiles and imports.
SERVER = """
import sys, time, anndata, numpy as np, scgsne
def run(tool, points, embedding, labels):
    adata = anndata.AnnData(obsm={"X_pca": points, "X_map": embedding})
    adata.obs["label"] = labels
    options = {"groupby": "label"} if tool == "check_map" else {}
    began = time.perf_counter()
    getattr(scgsne.tl, tool)(adata, "map", n_jobs=int(sys.argv[1]), **options)
    return time.perf_counter() - began
noise = np.random.default_rng(0).standard_normal((5000, 5), np.float32)
for tool in sys.argv[2:]:
    run(tool, noise, noise[:, :2], 0)
for line in sys.stdin:
    tool, path = line.strip().split(" ", 1)
    print(run(tool, **np.load(path)), flush=True)
"""
sc.settings.verbosity = 0


def check(adata, embedding):
    adata.obsm["X_map"] = embedding
    scgsne.tl.check_map(adata, "map", groupby="label", n_jobs=THREADS)
    return adata.uns["map_check"]


def moved(embedding, cells, target):
    return embedding + cells[:, None] * (target - embedding[cells].mean(axis=0))


def flagged(pairs, group):
    return bool(((pairs["first"] == group) | (pairs["second"] == group)).any())


def plant(adata, sound, before, group):
    """Return whether each fault is found. A finding that the sound map already had does not count."""
    labels, cells = adata.obs["label"], (adata.obs["label"] == group).to_numpy()
    centre, middle = sound[cells].mean(axis=0), (sound.min(axis=0) + sound.max(axis=0)) / 2
    width = np.ptp(sound, axis=0).max()
    across = middle + 0.8 * width * (middle - centre) / np.linalg.norm(middle - centre)

    along = np.linalg.svd(sound[cells] - centre, full_matrices=False)[2][0]
    half = cells & ((sound - centre) @ along > np.median((sound[cells] - centre) @ along))
    cut = check(adata, sound + half[:, None] * along * width / 5)["groups"]

    sizes, pairs = before["groups"]["n_cells"], before["pairs"]
    others = pairs[(pairs["first"] == group) | (pairs["second"] == group)].sort_values("data_distance")
    distant = [name for name in others[["first", "second"]].to_numpy().ravel() if name != group and sizes[name] >= 50][
        -1
    ]
    laid = check(adata, moved(sound, cells, np.median(sound[labels == distant], axis=0)))["pairs"]

    away = check(adata, moved(sound, cells, across))
    worst = misplaced_pairs(away["pairs"], away["scale"]).drop(
        misplaced_pairs(pairs, before["scale"]).index, errors="ignore"
    )
    return (
        cut.loc[group, "torn"] and not before["groups"].loc[group, "torn"],
        flagged(laid[laid["false_contact"] & ~pairs["false_contact"]], group),
        flagged(away["pairs"][away["pairs"]["false_gap"] & ~pairs["false_gap"]], group)
        or flagged(worst.head(1), group),
    )


def scattered_auroc(adata, sound):
    rng = np.random.default_rng(0)
    scattered = rng.random(len(sound)) < 0.03
    check(adata, np.where(scattered[:, None], rng.uniform(sound.min(axis=0), sound.max(axis=0), sound.shape), sound))
    return roc_auc_score(scattered, -adata.obs["map_local"])


def faults(name):
    adata = load(name)
    sound = scgsne.tl.gsne(adata, n_jobs=THREADS, copy=True).obsm["X_gsne"]
    before = check(adata, sound)
    flags = before["groups"]["torn"].sum() + before["pairs"][["false_contact", "false_gap"]].to_numpy().sum()
    tried = before["groups"]["n_cells"].nlargest(GROUPS_TRIED).index
    found = np.sum([plant(adata, sound, before, group) for group in tried], axis=0)
    counts = dict(
        zip(("cut in two", "laid on another", "moved across"), (f"{n} of {len(tried)}" for n in found), strict=True)
    )
    return {
        "data": name,
        "flags on the default map": int(flags),
        **counts,
        "scattered, AUROC": scattered_auroc(adata, sound),
    }


def ask(server, tool, path):
    print(tool, path, file=server.stdin)
    return float(server.stdout.readline())


def cost(name, servers, path):
    scgsne.tl.gsne(adata := load(name), n_jobs=THREADS)
    np.savez(path, points=adata.obsm["X_pca"], embedding=adata.obsm["X_gsne"], labels=adata.obs["label"].cat.codes)
    row = {"data": name, "cells": f"{adata.n_obs:,}"}
    for tool in TOOLS:
        ours, theirs = np.array([[ask(server, tool, path) for server in servers] for _ in range(TURNS[name])]).T
        row[f"`{tool}`"] = f"{np.median(ours):.1f} s, {np.median(ours / theirs):.2f}"
    print(row, flush=True)
    return row


def main():
    if len(sys.argv) == 1:
        return publish("planted", [faults(name) for name in SETS])
    with (
        serve(ROOT, SERVER, *TOOLS) as ours,
        serve(Path(sys.argv[1]).resolve(), SERVER, *TOOLS) as theirs,
        tempfile.TemporaryDirectory() as folder,
    ):
        rows = [cost(name, (ours, theirs), Path(folder) / "cells.npz") for name in sys.argv[2:] or TURNS]
    publish("check_cost", rows)


if __name__ == "__main__":
    main()
