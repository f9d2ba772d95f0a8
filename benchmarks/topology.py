"""Whether the global term brings a map's topology closer to the data's, and how other maps compare."""

import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from common import NINE_SETS, ROOT, THREADS, load, publish
from prepared import peer_map

import scgsne
from scgsne._evaluation.judge import BETTER

PUBLISHED = {"rescale": False, "clip_quantile": None}
OURS = {
    "default": {},
    "default, λ = 0": {"lam": 0},
    "published, λ = 5": {"lam": 5, **PUBLISHED},
    "published, λ = 0": {"lam": 0, **PUBLISHED},
}
PEERS = ("t-SNE", "UMAP")
CONTESTS = [
    ("published, λ = 5", "published, λ = 0"),
    ("published, λ = 5", "random"),
    *(("default", other) for other in ("default, λ = 0", "published, λ = 5", "t-SNE", "UMAP", "random")),
]
warnings.simplefilter("ignore", scgsne.CollapseWarning)
sc.settings.verbosity = 0


def with_maps(name, ours=OURS):
    adata = load(name)
    for label, options in ours.items():
        adata.obsm[label] = scgsne.tl.gsne(adata, n_jobs=THREADS, copy=True, **options).obsm["X_gsne"]
    adata.obsm.update({peer: peer_map(name, peer) for peer in PEERS})
    return adata


def tally(scores, ours, theirs):
    """Count the sets where one map is ahead, level or behind by two standard errors of the difference."""
    first, second = (scores.xs(label, level="map") for label in (ours, theirs))
    row = {"map": ours, "against": theirs}
    for score, better in BETTER.items():
        lead = (first[score] - second[score]) * (1 if better == "higher" else -1)
        lead /= np.hypot(first[f"{score}_se"], second[f"{score}_se"])
        row[f"`{score}`"] = f"{(lead > 2).sum()} / {(lead.abs() <= 2).sum()} / {(lead < -2).sum()}"
    return row


def main():
    summaries = {}
    for name in NINE_SETS:
        scgsne.tl.compare_topology(adata := with_maps(name), [*OURS, *PEERS], n_jobs=THREADS)
        summaries[name] = adata.uns["topology"]["summary"]
    scores = pd.concat(summaries, names=["data", "map"])
    scores.round(4).to_csv(ROOT / "docs" / "topology_scores.csv")
    publish("topology_tally", [tally(scores, *contest) for contest in CONTESTS])


if __name__ == "__main__":
    main()
