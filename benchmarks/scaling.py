"""What ten times the cells cost each tool, in time and in memory."""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc
from common import DATA, THREADS, Simulator, cells, interleaved, publish
from scipy import sparse

import scgsne

MOST_GROWTH = 12
FEW = 15_000
sc.settings.verbosity = 0


def study_of(n_cells):
    """Cells of kang_donors, drawn with replacement and thinned, with a PCA from a sample of them."""
    real, rng = ad.read_h5ad(DATA / "kang_donors.h5ad"), np.random.default_rng(0)
    counts = real.X[rng.integers(real.n_obs, size=n_cells)]
    counts.data -= rng.random(counts.nnz, np.float32) < 0.3
    counts.eliminate_zeros()
    study = ad.AnnData(sparse.csr_matrix(counts), var=real.var)
    sc.pp.normalize_total(study, target_sum=1e4)
    sc.pp.log1p(study)
    study.varm["PCs"] = sc.pp.pca(study[:3000].X.toarray(), 30, return_info=True)[1].T
    study.obsm["X_pca"] = study.X @ study.varm["PCs"]
    study.obsm["X_gsne"] = study.obsm["X_pca"][:, :2].copy()
    return study


def tools_on(n_cells, reference, folder):
    points, labels = Simulator().draw(n_cells, is_smooth=True)
    adata, study, tl = cells(points, {"label": labels}), study_of(n_cells), scgsne.tl
    tl.gsne(adata, n_jobs=THREADS)
    tools = {
        "gsne": partial(tl.gsne, adata),
        "sweep_lam": partial(tl.sweep_lam, adata, [5], copy=True),
        "check_map": partial(tl.check_map, adata, groupby="label", copy=True),
        "explain": partial(tl.explain, adata, ("label", "B_cell")),
        "find_loops": partial(tl.find_loops, adata, "gsne", copy=True),
        "compare_topology": partial(tl.compare_topology, adata, "gsne", copy=True),
        "make_reference": partial(scgsne.pp.make_reference, study),
        "project": partial(tl.project, study, reference, key_added="placed"),
        "report": partial(scgsne.pl.report, adata, folder / "report.html", groupby="label"),
    }
    return {name: partial(tool, n_jobs=THREADS) for name, tool in tools.items()}


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main():
    rows, missed, reference = [], [], scgsne.pp.make_reference(study_of(5000))
    with tempfile.TemporaryDirectory() as folder:
        few, many = (tools_on(n_cells, reference, Path(folder)) for n_cells in (FEW, 10 * FEW))
        for name in few:
            few[name]()  # compiles and imports
            megabytes = [peak_megabytes(tools[name]) for tools in (few, many)]
            seconds = [np.median(each) for each in interleaved({0: few[name], 1: many[name]}, 3, budget=6)[0].values()]
            costs = {"seconds": seconds, "MB": megabytes}
            rows.append({"tool": f"`{name}`"} | {unit: f"{b:.1f} ({b / a:.1f})" for unit, (a, b) in costs.items()})
            print(rows[-1], flush=True)
            if max(b / a for a, b in costs.values()) > MOST_GROWTH:
                missed.append(name)
    publish("scaling", rows)
    if missed:
        sys.exit(f"These grow by more than {MOST_GROWTH}: {missed}")


if __name__ == "__main__":
    main()
