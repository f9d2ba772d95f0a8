"""Which maps keep the topology of single-cell data, and which keep a known loop."""

import warnings

import numpy as np
import peers
import scanpy as sc
from common import THREADS, draw_map, load, publish, save_figure, store_graph
from matplotlib import pyplot as plt

import scgsne

SETS = (
    *("pbmc3k", "pbmc_facs", "kang_ifnb", "paul15", "malaria_berghei", "cell_lines"),
    *("stephenson_pbmc", "braun_ipc_cycle", "bodenmiller_cytof"),
)
MOST_CELLS, SAMPLED_CELLS = 30_000, 10_000
LOOPS = ("malaria_berghei", "braun_ipc_cycle")
MAPS = {
    **{f"gsne_lam{lam}": f"g-SNE, λ = {lam}" for lam in (0, 1, 2.5, 5)},
    **{"tsne": "t-SNE", "umap": "UMAP", "pca": "PCA"},
}
SCORES = {"recall": 1, "distance_correlation": 1, "betti_distance": -1, "wasserstein": -1, "rtd": -1}  # 1: higher wins
LOOP_LENGTH, LOOP_LEAD = 0.1, 2  # a loop is found if its bar is this long, and this many times the next
warnings.simplefilter("ignore", scgsne.CollapseWarning)


def with_maps(name):
    adata = load(name)
    if adata.n_obs > MOST_CELLS:
        adata = sc.pp.sample(adata, n=SAMPLED_CELLS, rng=0, copy=True)
    points = adata.obsm["X_pca"]
    store_graph(adata)
    scgsne.tl.sweep_lam(adata, n_jobs=THREADS)
    adata.obsm["X_tsne"], adata.obsm["X_umap"] = peers.manifolds(points), peers.umap(points)
    adata.obsm["X_pc12"] = sc.pp.pca(points, n_comps=2)  # some sets hold markers or latent dimensions, not PCs
    return adata


def compare(adata, **options):
    bases = ["pc12" if basis == "pca" else basis for basis in MAPS]
    record = scgsne.tl.compare_topology(adata, bases, n_jobs=THREADS, copy=True, **options).uns["topology"]
    record["maps"]["pca"] = record["maps"].pop("pc12")
    record["summary"] = record["summary"].rename(index={"pc12": "pca"})
    return record


def tally(summaries, ours, theirs):
    """Count the sets where one map is better or worse than another by over two standard errors of the difference."""
    row = {"comparison": f"{MAPS[ours]} against {MAPS[theirs]}"}
    for score, sign in SCORES.items():
        leads = np.array(
            [
                sign
                * (table.loc[ours, score] - table.loc[theirs, score])
                / np.hypot(*table.loc[[ours, theirs], f"{score}_se"])
                for table in summaries
            ]
        )
        row[score] = f"{(leads > 2).sum()} / {(np.abs(leads) <= 2).sum()} / {(leads < -2).sum()}"
    return row


def loops_found(shape, n_samples):
    found = 0
    for sample in range(n_samples):
        lengths = np.sort([0, 0, *np.diff(shape["diagram"][shape["diagram_sample"] == sample]).ravel()])
        found += lengths[-1] > max(LOOP_LENGTH, LOOP_LEAD * lengths[-2])
    return f"{found} of {n_samples}"


def loop_counts(adata):
    options = {"sample_size": 200, "max_dim": 1}
    record = compare(adata, **options)
    counts = {"data, Euclidean": loops_found(record["data"], 20)}
    for steps in (8, 32):
        diffused = scgsne.tl.compare_topology(
            adata, "pc12", metric="diffusion", diffusion_steps=steps, copy=True, **options
        )
        counts[f"data, diffusion, {steps} steps"] = loops_found(diffused.uns["topology"]["data"], 20)
    return counts | {
        label: loops_found(record["maps"][basis], 20) for basis, label in (MAPS | {"random": "random"}).items()
    }


def main():
    summaries, rows, loops = [], [], {}
    figure, axes = plt.subplots(2, len(MAPS), figsize=(19, 6), layout="constrained")
    for name in SETS:
        adata = with_maps(name)
        summaries.append(summary := compare(adata)["summary"])
        title = f"**{name}**, recommended λ = {adata.uns['gsne_sweep']['best_lam']:g}"
        for basis, row in summary.iterrows():
            cells = {score: f"{row[score]:.3f} ± {row[f'{score}_se']:.3f}" for score in SCORES}
            rows.append({"data": title if basis == summary.index[0] else "", "map": MAPS.get(basis, basis), **cells})
        if name in LOOPS:
            loops[name] = loop_counts(adata)
            for ax, (basis, label) in zip(axes[LOOPS.index(name)], MAPS.items(), strict=True):
                embedding = adata.obsm["X_pc12" if basis == "pca" else f"X_{basis}"]
                draw_map(ax, embedding, adata.obs["label"], f"{name}\n{label}")
    publish("topology", rows)
    pairs = [(f"gsne_lam{lam}", "gsne_lam0") for lam in (1, 2.5, 5)] + [
        ("gsne_lam5", other) for other in ("tsne", "umap", "pca")
    ]
    publish("topology_tally", [tally(summaries, *pair) for pair in pairs])
    publish("loops", [{"loop found in": key, **{name: loops[name][key] for name in LOOPS}} for key in loops[LOOPS[0]]])
    save_figure(figure, "loops.jpg")


if __name__ == "__main__":
    main()
