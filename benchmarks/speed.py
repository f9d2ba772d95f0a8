"""Time and scores beside other embeddings, neighbour search included. Name data sets to run only those."""

import sys
from functools import partial

import numpy as np
import peers
from common import interleaved, load, publish, scores

ROUNDS = {"pbmc3k": 9, "stephenson_pbmc": 5, "fashion70k": 3, "bodenmiller_cytof": 3}
MOST_CELLS = {"t-SNE, openTSNE": 10_000}


def main():
    # Past 10,000 cells, where some peers switch to a search that they compile first.
    warm_up = load("braun_ipc_cycle").obsm["X_pca"][:10_100]
    for name, method in peers.METHODS.items():
        method(warm_up if name in ("g-SNE", "t-SNE, tsne-h2pack", "UMAP") else warm_up[:500])

    for data in sys.argv[1:] or ROUNDS:
        points = load(data).obsm["X_pca"]
        names = [name for name in peers.METHODS if len(points) <= MOST_CELLS.get(name, np.inf)]
        times, maps = interleaved({name: partial(peers.METHODS[name], points) for name in names}, ROUNDS[data])
        rows = [
            {
                "method": name,
                "runs": len(seconds),
                "seconds": f"{np.median(seconds):.2f}",
                "g-SNE's time over it": f"{np.median(times['g-SNE']) / np.median(seconds):.2f}",
                **scores(points, np.asarray(maps[name])),
            }
            for name, seconds in times.items()
        ]
        publish(f"speed_{data}", rows)


if __name__ == "__main__":
    main()
