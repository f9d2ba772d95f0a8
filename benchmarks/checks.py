"""Whether `check_map`, `explain` and `find_loops` tell the truth, and what they cost.

`python benchmarks/checks.py [PART ...]` runs these parts, or all: planted, splits, rings, time, findings.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import scanpy as sc
from common import TEN_SETS, THREADS, cells, draw_map, interleaved, load, publish, save_figure
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection
from planting import Planter, lifted
from prepared import peer_map, with_graph
from splits import GAPLESS, MAJOR_TYPES, cuts, ring_of_clusters, type_splits

import scgsne
from scgsne._evaluation.check import MapCheck
from scgsne._evaluation.explanation import Explanation
from scgsne._evaluation.survey import Survey
from scgsne._fast.runtime.workers import Workers

# The hundreds of trials go below the tools, to share one search of each set and to leave out `support`.
WORKERS = Workers(1)
sc.settings.verbosity = 0


def default_map(adata):
    return scgsne.tl.gsne(adata, n_jobs=THREADS, copy=True).obsm["X_gsne"]


def of(count, total):
    return f"{count} of {total}" if total else ""


def is_called_false(check, kind, moved):
    if kind == "islands":
        return check.island[moved].isin(check.islands.query("verdict == 'false'").index).mean() > 0.5
    false = check.bridges.query("verdict == 'false'").index
    return any(np.isin(check.bridge_cells[name], moved).any() for name in false)


def planted():
    calls = defaultdict(list)
    for name in TEN_SETS:
        adata = load(name)
        survey, planter, labels = (
            Survey(adata.obsm["X_pca"], WORKERS),
            Planter(adata.obsm["X_pca"]),
            adata.obs["label"].array,
        )
        for method, sound in (("g-SNE", default_map(adata)), ("UMAP", peer_map(name, "UMAP"))):
            for kind in ("islands", "bridges", "seams"):
                for how, embedding, moved in getattr(planter, kind)(sound):
                    calls[kind].append(is_called_false(MapCheck.run(survey, embedding, labels, 0), kind, moved))
                    if not calls[kind][-1]:
                        print(f"missed on {name}, {method}: {kind}, {how}", flush=True)
            for noise in (0.001, 0.004):
                true = MapCheck.run(Survey(lifted(sound, planter.rng, noise), WORKERS), sound, labels, 0)
                calls["on true maps"] += [
                    verdict == "false" for verdict in (*true.islands["verdict"], *true.bridges["verdict"])
                ]
    publish("planted", [{kind: of(sum(called), len(called)) for kind, called in calls.items()}])


def answers(name, verdicts):
    counts = Counter(verdicts)
    return {"split": name, **{verdict: counts[verdict] for verdict in ("distinct", "unclear", "continuous")}}


def donor_trials(name, column, rng):
    """Yield whether one donor's cells of a large type were shifted, and whether `explain` then names the donor."""
    adata = load(name)
    points, donors = adata.obsm["X_pca"], pd.Categorical(adata.obs[column])
    options = {"columns": {column: donors}, "sample_key": column}
    survey = Survey(points, WORKERS)
    for kind in adata.obs["label"].value_counts().index[:4]:
        is_kind = (adata.obs["label"] == kind).to_numpy()
        yield False, column in Explanation.of(survey, is_kind, None, 0, **options).confounded_by
        counts = pd.Series(donors[is_kind]).value_counts()
        shifted = is_kind & (donors == rng.choice(counts.index[counts >= 25]))
        direction = rng.normal(size=points.shape[1])
        step = 6 * points[is_kind].std(axis=0).max() * direction / np.linalg.norm(direction)
        moved = Survey(points + (shifted[:, None] * step).astype(np.float32), WORKERS)
        yield True, column in Explanation.of(moved, shifted, None, 0, **options).confounded_by


def splits():
    rng, rows = np.random.default_rng(1), []
    for name, make in GAPLESS.items():
        verdicts = []
        for points in (make(n_cells, rng) for n_cells in (300, 1000, 3000)):
            survey = Survey(points, WORKERS)
            verdicts += [
                Explanation.of(survey, *sides, 0).verdict for sides in cuts(points, default_map(cells(points)), rng)
            ]
        rows.append(answers(f"cuts through {name}", verdicts))
    for name in MAJOR_TYPES:
        survey = Survey((adata := load(name)).obsm["X_pca"], WORKERS)
        found = {
            types: Explanation.of(survey, *sides, 0).verdict for types, *sides in type_splits(name, adata.obs["label"])
        }
        print(name, {types: verdict for types, verdict in found.items() if verdict != "distinct"})
        rows.append(answers(f"major types of {name}", found.values()))
    publish("splits", rows)

    rows = []
    for name, column in (("kang_donors", "donor"), ("stephenson_pbmc", "batch"), ("hao_pbmc", "batch")):
        named = pd.DataFrame(donor_trials(name, column, rng)).groupby(0)[1].agg(["sum", "size"])
        rows.append(
            {"data": name, "one donor shifted": of(*named.loc[True]), "a type that all share": of(*named.loc[False])}
        )
    publish("donors", rows)


def rings():
    sets = {name: lambda _, name=name: load(name) for name in ("malaria_berghei", "braun_ipc_cycle")}
    for spacing, doublets in ((6, 0), (5, 0), (8, 0.1)):
        name = f"six clusters, {spacing} SD apart" + f", {doublets:.0%} doublets" * (doublets > 0)
        sets[name] = lambda seed, shape=(spacing, doublets): cells(
            ring_of_clusters(*shape, np.random.default_rng(seed))
        )
    rows = []
    for name, make in sets.items():
        runs = [scgsne.tl.find_loops(make(seed), [], random_state=seed, n_jobs=THREADS, copy=True) for seed in range(3)]
        counts = {
            table: " ".join(str(len(run.uns["loops"][table])) for run in runs) for table in ("summary", "unclear")
        }
        rows.append({"data": name, "loops, by seed": counts["summary"], "unclear rings": counts["unclear"]})
    publish("rings", rows)


def time():
    """`explain` gets a patch of 1% of the map."""
    adata = load("bodenmiller_cytof")
    scgsne.tl.explain(scgsne.tl.gsne(adata[::20], copy=True), np.arange(adata[::20].n_obs) < 50)  # compiles and imports
    scgsne.tl.gsne(adata, n_jobs=THREADS)
    distances = np.linalg.norm(adata.obsm["X_gsne"] - adata.obsm["X_gsne"][0], axis=1)
    patch = distances <= np.quantile(distances, 0.01)
    tools = {
        "gsne": lambda: scgsne.tl.gsne(adata, n_jobs=THREADS),
        "check_map": lambda: scgsne.tl.check_map(adata, groupby="label", sample_key="batch", n_jobs=THREADS),
        "explain": lambda: scgsne.tl.explain(adata, patch, sample_key="batch", n_jobs=THREADS),
    }
    seconds = {name: np.median(times) for name, times in interleaved(tools, 5, budget=25)[0].items()}
    rows = [{"tool": f"`{name}`", "in maps": f"{seconds[name] / seconds['gsne']:.2f}"} for name in list(tools)[1:]]
    publish("check_cost", rows)


def findings():
    """Draw each false feature and unclear island of the default maps, with lines to its cells' true neighbours."""
    found = []
    for name in TEN_SETS:
        adata = scgsne.tl.gsne(with_graph(name), n_jobs=THREADS, copy=True)
        scgsne.tl.check_map(adata, groupby="label", n_jobs=THREADS)
        record, nearest = adata.uns["gsne_check"], Survey(adata.obsm["X_pca"], WORKERS).nearest
        print(name, *record["findings"], sep="\n  ", flush=True)
        doubted = pd.concat(
            [record["islands"].query("verdict != 'real'"), record["bridges"].query("verdict == 'false'")]
        )
        for feature, verdict in doubted["verdict"].items():
            rows = record["bridge_cells"].get(feature, np.flatnonzero(adata.obs["gsne_island"] == feature))
            found.append((f"{name}: {feature} is {verdict}", adata, rows, nearest[rows]))
    figure, axes = plt.subplots(-(-len(found) // 3), 3, figsize=(13, 4.3 * -(-len(found) // 3)), layout="constrained")
    for ax, (title, adata, rows, nearest) in zip(axes.flat, found, strict=False):
        draw_map(ax, embedding := adata.obsm["X_gsne"], adata.obs["label"], title)
        edges = embedding[np.column_stack([rows.repeat(nearest.shape[1]), nearest.ravel()])]
        ax.add_collection(LineCollection(edges, colors="black", linewidths=0.2, alpha=0.4))
        ax.scatter(*embedding[rows].T, c="red", s=4, zorder=3)
        ends = np.median(embedding[rows], axis=0) + 0.25 * np.ptp(embedding, axis=0).max() * np.c_[[-1, 1]]
        ax.set(xlim=ends[:, 0], ylim=ends[:, 1], adjustable="box")
    for ax in axes.flat[len(found) :]:
        ax.remove()
    save_figure(figure, "findings.jpg")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, splits, rings, time, findings)}
    for name in sys.argv[1:] or parts:
        parts[name]()
