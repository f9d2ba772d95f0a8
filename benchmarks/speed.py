"""Time and scores beside the fastest peers, neighbour search included. Name methods of `peers.py` to add them."""

import sys
from functools import partial

import numpy as np
import peers
from common import interleaved, load, publish, scores

ROUNDS = {"pbmc3k": 7, "stephenson_pbmc": 11, "fashion70k": 7, "bodenmiller_cytof": 3}
PEERS = ("UMAP, umap-learn 0.6", "t-SNE, tsne-h2pack")
PATIENCE = 10  # seconds; a slower peer is left out of the larger sets


def main():
    methods = {name: peers.METHODS[name] for name in ("g-SNE", *PEERS, *sys.argv[1:])}
    for method in methods.values():  # past 10,000 cells, where some switch to a search that they compile first
        method(load("braun_ipc_cycle").obsm["X_pca"][:10_100])
    rows = []
    for data, rounds in ROUNDS.items():
        points = load(data).obsm["X_pca"]
        times, maps = interleaved(
            {name: partial(method, points) for name, method in methods.items()}, rounds, budget=30
        )
        rows += [
            {
                "data": f"{data}, {len(points):,} cells",
                "method": name,
                "runs": len(seconds),
                "seconds": f"{np.median(seconds):.2f}",
                "g-SNE's time over it": f"{np.median(times['g-SNE']) / np.median(seconds):.2f}",
                **scores(points, np.asarray(maps[name])),
            }
            for name, seconds in times.items()
        ]
        kept = ("g-SNE", PEERS[0])
        methods = {name: methods[name] for name in methods if name in kept or np.median(times[name]) <= PATIENCE}
    publish("speed", rows)


if __name__ == "__main__":
    main()
