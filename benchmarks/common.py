"""Data, scores, timing and output for the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import joblib
import numpy as np
import pandas as pd
from map_scores import room
from scipy import sparse

import scgsne
from scgsne._fast.runtime.workers import Workers
from scgsne._method.inputs.neighbors import find_neighbors
from scgsne._method.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SCGSNE_DATA", ROOT.parent / "shared" / "data"))
THREADS = 2
NINE_SETS = (
    *("pbmc3k", "pbmc_facs", "kang_ifnb", "paul15", "malaria_berghei", "celegans_embryo", "cell_lines"),
    *("stephenson_pbmc", "braun_ipc_cycle"),
)
TEN_SETS = (*NINE_SETS, "hao_pbmc")
# For what takes minutes and does not depend on scgsne, such as other tools' maps.
kept = joblib.Memory(Path(tempfile.gettempdir()) / "scgsne-benchmarks", verbose=0).cache


def load(name):
    """Return the representation as `X_pca`, with the labels and nothing else."""
    stored = ad.read_h5ad(DATA / f"{name}.h5ad")
    return cells(stored.obsm.get("X_pca", stored.X), stored.obs)


def cells(points, obs=None):
    return ad.AnnData(obs=obs, obsm={"X_pca": np.ascontiguousarray(points, np.float32)})


def store_graph(adata):
    """Store 14 neighbours as sc.pp.neighbors lays them out, without its time and memory on a million cells."""
    with Workers(THREADS) as workers:
        found = find_neighbors(adata.obsm["X_pca"], Settings(n_neighbors=14), workers)
    starts = np.arange(0, found.indices.size + 1, found.indices.shape[1], dtype=np.int32)
    lengths = np.sqrt(found.squared_distances).ravel()
    adata.obsp["distances"] = sparse.csr_matrix((lengths, found.indices.ravel(), starts), (adata.n_obs,) * 2)
    adata.uns["neighbors"] = {"params": {"n_neighbors": 15, "use_rep": "X_pca"}}


class Simulator:
    """Simulated cells, from real PBMCs and their neighbours."""

    def __init__(self):
        real = load("stephenson_pbmc")
        store_graph(real)
        self.points, self.labels = real.obsm["X_pca"], real.obs["label"].array
        self.neighbors = real.obsp["distances"].indices.reshape(real.n_obs, -1)

    def draw(self, n_cells, seed=0, *, is_smooth=False):
        """A near-copy lies between a real cell and a neighbour. A smooth cell has new noise around their local mean."""
        rng = np.random.default_rng(seed)
        parents = rng.integers(len(self.points), size=n_cells)
        if is_smooth:
            means = self.points[self.neighbors].mean(axis=1)
            points, residuals = means[parents], self.points - means
            for first, second in rng.integers(14, size=(8, 2, n_cells)):
                nearby = self.neighbors[self.neighbors[parents, first], second]
                points += residuals[nearby] * rng.standard_normal((n_cells, 1), np.float32) / 8**0.5
            return points, self.labels[parents]
        step = self.points[self.neighbors[parents, rng.integers(14, size=n_cells)]] - self.points[parents]
        noise = rng.standard_normal(step.shape, np.float32) * 0.5 * step.std(axis=1, keepdims=True)
        return self.points[parents] + rng.random((n_cells, 1), np.float32) * step + noise, self.labels[parents]


def scores(points, embedding, recall_cells=5000):
    return {
        "recall": scgsne.metrics.neighbor_recall(points, embedding, sample_size=recall_cells),
        "CPD": scgsne.metrics.distance_correlation(points, embedding),
        "room": room(embedding),
    }


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def interleaved(functions, rounds, budget=200):
    """Run each in turn, `rounds` times or until it has used `budget` seconds. Return all times and the last results."""
    times, results = {name: [] for name in functions}, {}
    for _ in range(rounds):
        for name, function in functions.items():
            if sum(times[name]) < budget:
                seconds, results[name] = timed(function)
                times[name].append(seconds)
    return times, results


def serve(checkout, script, *arguments):
    """Start a process that runs `script` on this checkout's scgsne, and answers line by line."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1, "cwd": checkout}
    command = [sys.executable, "-c", script, str(THREADS), *arguments]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(checkout)}, **options)


def publish(name, rows):
    """Replace the table of this name on its page of benchmarks."""
    table = pd.DataFrame(rows).map(lambda value: f"{value:.3f}" if isinstance(value, float) else value)
    text = table.fillna("").replace("nan", "").to_markdown(index=False, disable_numparse=True)
    print(text, flush=True)
    marker = f"<!-- table {name} -->"
    page = next(page for page in (ROOT / "docs").glob("*.md") if marker in page.read_text())
    before, rest = page.read_text().split(marker)
    page.write_text(f"{before}{marker}\n\n{text}\n\n{rest[rest.index('<!-- end -->') :]}")


def save_figure(figure, name, dpi=80):
    figure.savefig(ROOT / "docs" / "figures" / name, dpi=dpi, bbox_inches="tight")


def draw_map(ax, embedding, labels, title):
    """`labels` is a categorical column, whose codes choose the colours."""
    size = np.clip(12000 / len(embedding), 0.05, 12)
    order = np.random.default_rng(0).permutation(len(embedding))
    codes = labels.cat.codes.to_numpy()[order]
    ax.scatter(*embedding[order].T, c=codes % 20, cmap="tab20", vmin=0, vmax=20, s=size, linewidths=0)
    ax.set(title=title, xticks=[], yticks=[])
    ax.set_aspect("equal", adjustable="datalim")
