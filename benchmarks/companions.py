"""`compare_topology` and `project` beside openTSNE, and what each costs as the cells grow."""

import numpy as np
import peers
from common import THREADS, Simulator, cells, interleaved, load, publish, timed
from sklearn.neighbors import KNeighborsClassifier

import scgsne


def time_comparison(adata):
    scgsne.tl.gsne(adata, n_jobs=THREADS)
    adata.obsm["X_tsne"] = scgsne.GSNE(0, n_jobs=THREADS).fit_transform(adata.obsm["X_pca"])
    return timed(lambda: scgsne.tl.compare_topology(adata, ["gsne", "tsne", "pca"], n_jobs=THREADS))[0]


def comparison(adata):
    time_comparison(adata[:500].copy())
    ours, theirs = time_comparison(adata.copy()), timed(lambda: peers.opentsne(adata.obsm["X_pca"]))[0]
    rows = [
        {
            "data": "stephenson_pbmc",
            "compare_topology, s": f"{ours:.1f}",
            "over openTSNE's embedding": f"{ours / theirs:.2f}",
        }
    ]
    simulator = Simulator()
    for size in (50_000, 200_000):
        seconds = time_comparison(cells(simulator.draw(size)[0]))
        rows.append({"data": f"{size:,} simulated cells", "compare_topology, s": f"{seconds:.1f}"})
    publish("compare_time", rows)


def projection(adata):
    new, labels = np.random.default_rng(0).random(adata.n_obs) < 0.2, adata.obs["label"].to_numpy()
    reference, query = scgsne.tl.gsne(adata[~new], n_jobs=THREADS, copy=True), adata[new].copy()
    theirs, joint = peers.opentsne(reference.obsm["X_pca"]), peers.gsne(adata.obsm["X_pca"])
    methods = {
        "scgsne.tl.project": lambda: scgsne.tl.project(query, reference, n_jobs=THREADS, copy=True).obsm["X_gsne"],
        "openTSNE's transform": lambda: theirs.transform(query.obsm["X_pca"]),
    }
    times, placed = interleaved(methods, 3)

    def accuracy(known, unknown):
        return KNeighborsClassifier(10).fit(np.asarray(known), labels[~new]).score(np.asarray(unknown), labels[new])

    rows = [
        {"method": name, "labels right": accuracy(known, placed[name]), "seconds": f"{np.median(times[name]):.2f}"}
        for name, known in zip(methods, (reference.obsm["X_gsne"], theirs), strict=True)
    ]
    publish(
        "projection", [*rows, {"method": "one g-SNE of all cells", "labels right": accuracy(joint[~new], joint[new])}]
    )


if __name__ == "__main__":
    comparison(load("stephenson_pbmc"))
    projection(load("stephenson_pbmc"))
