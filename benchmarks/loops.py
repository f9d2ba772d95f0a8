"""Which sets have a loop, over five seeds, and which maps show it."""

import numpy as np
from common import NINE_SETS, THREADS, cells, load, publish, save_figure
from matplotlib import pyplot as plt
from scipy.stats import rankdata
from topology import OURS, PEERS, with_maps

import scgsne

SEEDS = range(5)
CYCLES = ("malaria_berghei", "braun_ipc_cycle")
MAPS = ["default", "published, λ = 5", *PEERS]


def span(values):
    return f"{min(values):.2f} to {max(values):.2f}" if len(values) else ""


def agreement(obs):
    """The mean resultant length of the differences between two angles, each as ranks around the circle."""
    both = obs[["loop1_angle", "pseudotime"]].dropna()
    ours, theirs = 2 * np.pi * rankdata(both, axis=0).T / len(both)
    return max(abs(np.exp(1j * (ours + sense * theirs)).mean()) for sense in (1, -1))


def over_seeds(name, adata):
    runs = [scgsne.tl.find_loops(adata, [], random_state=seed, n_jobs=THREADS, copy=True) for seed in SEEDS]
    summaries = [run.uns["loops"]["summary"] for run in runs]
    return {
        "data": name,
        "loops, by seed": " ".join(str(len(summary)) for summary in summaries),
        "support": span(np.concatenate([summary["support"] for summary in summaries])),
        "agreement with pseudotime": span(
            [agreement(run.obs) for run in runs if {"pseudotime", "loop1_angle"} <= set(run.obs)]
        ),
    }


def main():
    noise = cells(np.random.default_rng(0).normal(size=(3000, 50)))
    rows = [*(over_seeds(name, load(name)) for name in NINE_SETS), over_seeds("Gaussian noise", noise)]
    found = [row for row in rows if row["support"]]
    publish(
        "loops", [*found, {"data": f"{len(rows) - len(found)} other sets, one of them noise", "loops, by seed": "none"}]
    )

    figure, axes = plt.subplots(len(CYCLES), len(MAPS), figsize=(15, 8.5), layout="constrained")
    unused = plt.subplots()[1]  # takes the diagrams
    for name, row in zip(CYCLES, axes, strict=True):
        adata = with_maps(name, {label: OURS[label] for label in MAPS if label in OURS})
        scgsne.tl.find_loops(adata, MAPS, n_jobs=THREADS)
        print(name, *adata.uns["loops"]["findings"], sep="\n  ")
        for label, ax in zip(MAPS, row, strict=True):
            scgsne.pl.loops(adata, label, ax=[ax, unused], show=False)
        row[0].set_ylabel(name)
    save_figure(figure, "loops.jpg")


if __name__ == "__main__":
    main()
