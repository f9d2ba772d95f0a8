"""References and new cells. Name the parts to run, or none for all.

Wherever there are genes, the reference's genes are chosen and its PCA is made without the query or the withheld type.
"""

import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import cache
from itertools import permutations
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import peers
import scanpy as sc
from common import DATA, THREADS, cells, interleaved, kept, load, publish
from scipy import sparse
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import scgsne

TECHNOLOGIES = ("celseq2", "dropseq", "celseq2_5cl")
MAJOR = {"pbmc3k": ("B", "NK", "CD14+ Mono"), "kang_donors": ("B cells", "NK cells", "CD14+ Monocytes")}
RELATIVES = {"pbmc3k": ("FCGR3A+ Mono", "CD8 T"), "kang_donors": ("FCGR3A+ Monocytes", "CD4 T cells", "CD8 T cells")}


@cache
def counts(name):
    stored = ad.read_h5ad(DATA / f"{name}.h5ad")
    return ad.AnnData(stored.X, stored.obs, stored.var)


def splits():
    """Yield each set's name, a name for its query, and the masks of the reference and the query."""
    is_new = np.random.default_rng(0).random(counts("pbmc3k").n_obs) < 0.3
    yield "pbmc3k", "30% of the cells", ~is_new, is_new
    kang = counts("kang_donors").obs
    is_new, untreated = kang["donor"].cat.codes.to_numpy() % 2 == 0, (kang["batch"] == "ctrl").to_numpy()
    yield "kang_donors", "4 of 8 donors", untreated & ~is_new, untreated & is_new
    batch = counts("mixology").obs["batch"].to_numpy()
    for known, new in permutations(TECHNOLOGIES, 2):
        yield "mixology", f"{new} on {known}", batch == known, batch == new


def logged(adata, total=1e4):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=total)
    sc.pp.log1p(adata)
    return adata


@kept
def study(name, rows, *, with_umap=False):
    """The standard preprocessing. Labels and novelty do not depend on the map, so two PCs can serve as one."""
    adata = logged(counts(name)[rows])
    adata.raw = adata
    sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=50)
    adata.obsm["X_map"] = peers.umap(adata.obsm["X_pca"]) if with_umap else adata.obsm["X_pca"][:, :2].copy()
    return adata


def reference_of(adata):
    return scgsne.pp.make_reference(adata, basis="map", obs={"label": "found"})


def projected(query, reference, **options):
    return scgsne.tl.project(query, reference, obs="found", copy=True, **options)


def novelty():
    rows = []
    for name, split, known, new in splits():
        labels = counts(name).obs["label"].to_numpy()
        major = MAJOR.get(name, ("H1975", "H2228", "HCC827"))
        for withheld in (None, *major, *RELATIVES.get(name, ())):
            reference = reference_of(study(name, known & (labels != withheld)))
            query = projected(counts(name)[new], reference)
            by_space = projected(cells(query.obsm["X_pca_ref"]), reference)
            is_new = ~np.isin(labels[new], reference.obs["found"])
            row = {"data": name, "query": split, "withheld": withheld, "is major": withheld in (None, *major)}
            for suffix, found in {"": query, ", no genes": by_space}.items():
                is_novel = found.obs["map_novel"].to_numpy()
                row[f"new{suffix}"] = pd.Series(is_novel[is_new]).groupby(labels[new][is_new]).mean().min()
                row[f"known{suffix}"] = is_novel[~is_new].mean()
            rows.append(row)
    table = pd.DataFrame(rows)
    lines = table[table["data"] == "mixology"].groupby("data", as_index=False)
    worst = lines.agg({column: "min" if column.startswith("new") else "max" for column in table.columns[4:]})
    shown = pd.concat(
        [table[table["data"] != "mixology"], worst.assign(query="each run", withheld="each line; the worst")]
    )
    mean = {"data": "mean of the major types", **table[table["is major"]].iloc[:, 4:].mean()}
    publish("novel cells", [*shown.drop(columns="is major").to_dict("records"), mean])


def coordinates():
    """Sets without genes, whose PCA had seen the withheld type."""
    rows = []
    for name, column, types in [
        ("stephenson_pbmc", "label", ("B_cell", "NK_16hi", "Plasmablast", "Platelets")),
        ("hao_pbmc", "coarse", ("B", "NK", "Mono", "DC")),
    ]:
        adata = load(name)
        adata.obsm["X_map"], new = adata.obsm["X_pca"][:, :2].copy(), adata.obs["batch"].cat.codes.to_numpy() % 4 == 0
        for withheld in types:
            is_new, query = (adata.obs[column] == withheld).to_numpy(), cells(adata.obsm["X_pca"][new])
            scgsne.tl.project(query, adata[~new & ~is_new], basis="map")
            known, found = query.obs["map_novel"].groupby(is_new[new]).mean()
            rows.append({"data": name, "withheld": withheld, "new": found, "known": known})
    publish("novel coordinates", rows)


def label_scores(data, query, found, known, known_labels, new, truth):
    found, sure = found.obs["found"].to_numpy(), found.obs["found_confidence"].to_numpy() > 0.9
    plain = [KNeighborsClassifier(15, weights=w).fit(known, known_labels).predict(new) for w in ("uniform", "distance")]
    row = {"data": data, "query": query}
    for score, kind in {"right": "micro", "mean over types": "macro"}.items():
        ours, *theirs = (recall_score(truth, each, labels=np.unique(truth), average=kind) for each in (found, *plain))
        row |= {score: ours, f"{score}, plain": max(theirs)}
    return row | {"over 0.9": sure.mean(), "of which right": (found == truth)[sure].mean()}


def labels():
    rows = []
    for name, split, known, new in splits():
        reference = reference_of(study(name, known))
        query = counts(name)[new & counts(name).obs["label"].isin(reference.obs["found"]).to_numpy()]
        found = projected(query, reference, label_novel=True)
        ours = reference.obsm["X_pca"], reference.obs["found"].to_numpy()
        rows.append(label_scores(name, split, found, *ours, found.obsm["X_pca_ref"], query.obs["label"].to_numpy()))
    rows[2:] = [{**pd.DataFrame(rows[2:]).min(), "query": "each run; the worst"}]  # mixology's
    for name, column in [("hao_pbmc", "label_fine"), ("hao_pbmc", "label"), ("stephenson_pbmc", "label")]:
        adata = load(name)
        adata.obs["found"], adata.obsm["X_map"] = adata.obs[column], adata.obsm["X_pca"][:, :2].copy()
        points, truth = adata.obsm["X_pca"], adata.obs["found"].to_numpy()
        half = np.random.default_rng(0).permutation(adata.n_obs) % 2 == 0
        for split, new in {
            "half of the cells": half,
            "other donors": adata.obs["batch"].cat.codes.to_numpy() % 3 == 0,
        }.items():
            found = projected(cells(points[new]), adata[~new], basis="map", label_novel=True)
            rows.append(
                label_scores(f"{name}, `{column}`", split, found, points[~new], truth[~new], points[new], truth[new])
            )
    publish("labels", rows)


def places():
    rows = []
    for name, split, known, new in splits():
        if name == "mixology" and not split.endswith("on celseq2"):
            continue
        adata = study(name, known, with_umap=True)
        scgsne.tl.gsne(adata)
        own, row = adata.obs["label"].to_numpy(), {"data": name, "query": split}
        query = counts(name)[new & counts(name).obs["label"].isin(own).to_numpy()]
        for title, basis in {"UMAP": "map", "g-SNE": "gsne"}.items():
            found = scgsne.tl.project(query, scgsne.pp.make_reference(adata, basis=basis), copy=True)
            search = NearestNeighbors(n_neighbors=10).fit(adata.obsm[f"X_{basis}"])
            around = search.kneighbors(found.obsm[f"X_{basis}"], return_distance=False)
            row[f"{title}, new"] = (own[around] == query.obs["label"].to_numpy()[:, None]).mean()
            row[f"{title}, own"] = (own[search.kneighbors(return_distance=False)] == own[:, None]).mean()
        rows.append(row)
    publish("places", rows)


def preparation():
    name, _, known, new = next(splits())
    full, query = study(name, known), counts(name)[new].copy()
    cut = full.copy()
    del cut.raw
    with_own_pca = logged(query)
    sc.pp.pca(with_own_pca, n_comps=50)
    lot = np.random.default_rng(0).random(query.n_vars)
    queries = {
        "counts": query,
        "log-normalised to 7,000": logged(query, 7000),
        "log-normalised to the median": logged(query, None),
        "with a PCA of its own": with_own_pca,
        "only the reference's variable genes, log-normalised to 7,000": logged(query, 7000)[:, cut.var_names],
        "only those genes, as counts": query[:, cut.var_names],
        **{f"counts, without {share:.0%} of the genes": query[:, lot > share] for share in (0.1, 0.25, 0.45)},
    }
    references = {
        "labels right": reference_of(full),
        "the study kept only its scaled variable genes": reference_of(cut),
    }

    def right(query, reference):
        found = projected(query, reference).obs
        return (found["found"].to_numpy() == found["label"].to_numpy()).mean()

    publish(
        "preparation", [{"query": how} | {k: right(queries[how], references[k]) for k in references} for how in queries]
    )


def size():
    rows = []
    for name in ("kang_donors", "pbmc3k"):
        adata = study(name, np.ones(counts(name).n_obs, bool))
        scgsne.tl.gsne(adata)
        with tempfile.TemporaryDirectory() as folder:
            scgsne.pp.make_reference(adata, obs="label").write_h5ad(path := Path(folder) / "reference.h5ad")
            rows.append(
                {
                    "data": name,
                    "cells": adata.n_obs,
                    "genes": adata.raw.n_vars,
                    "MB": f"{path.stat().st_size / 1e6:.1f}",
                }
            )
    publish("size", rows)


def scale():
    """The query is a Dask array that draws the other donors' cells with replacement, and thins them."""
    name, _, known, new = list(splits())[1]
    reference, real = reference_of(study(name, known)), counts(name).X[new]

    def block(block_id):
        rng = np.random.default_rng(block_id)
        drawn = real[rng.integers(real.shape[0], size=10_000)]
        drawn.data -= rng.random(drawn.nnz, np.float32) < 0.1
        return drawn

    rows = []
    projected(counts(name)[:100], reference)  # compiles
    for n_cells in (100_000, 1_000_000):
        chunks = (10_000,) * (n_cells // 10_000), real.shape[1]
        query = ad.AnnData(
            da.map_blocks(block, chunks=chunks, meta=sparse.csr_matrix((0, 0), dtype=np.float32)), var=counts(name).var
        )
        tracemalloc.start()
        began = time.process_time()
        scgsne.tl.project(query, reference, obs="found", n_jobs=THREADS)
        seconds, (results, peak) = time.process_time() - began, tracemalloc.get_traced_memory()
        tracemalloc.stop()
        rows.append(
            {
                "cells": f"{n_cells:,}",
                "CPU seconds": f"{seconds:.0f}",
                "results, MB": results // 10**6,
                "peak beyond them, MB": (peak - results) // 10**6,
            }
        )
    publish("scale", rows)


def speed():
    adata = load("stephenson_pbmc")
    new, labels = np.random.default_rng(0).random(adata.n_obs) < 0.2, adata.obs["label"].to_numpy()
    reference, query = scgsne.tl.gsne(adata[~new], n_jobs=THREADS, copy=True), adata[new].copy()
    theirs = peers.opentsne(reference.obsm["X_pca"])
    methods = {
        "scgsne.tl.project": lambda: scgsne.tl.project(query, reference, n_jobs=THREADS, copy=True).obsm["X_gsne"],
        "openTSNE's transform": lambda: theirs.transform(query.obsm["X_pca"]),
    }
    times, placed = interleaved(methods, 2)

    def accuracy(known, unknown):
        return KNeighborsClassifier(10).fit(np.asarray(known), labels[~new]).score(np.asarray(unknown), labels[new])

    rows = [
        {"method": name, "labels right": accuracy(known, placed[name]), "seconds": f"{np.median(times[name]):.2f}"}
        for name, known in zip(methods, (reference.obsm["X_gsne"], theirs), strict=True)
    ]
    publish("speed of projection", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ("novelty", "coordinates", "labels", "places", "preparation", "size", "scale", "speed"):
        globals()[part]()
