"""The reference run: the table and pictures of the g-SNE page of smallvis, with exact forces.

Momentum is 0.8 throughout, where smallvis starts at 0.5.
"""

import warnings

import numpy as np
from common import THREADS, draw_map, load, publish, save_figure
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA
from sklearn.manifold import MDS

import scgsne

LAMS = (0, 1, 2.5, 5, 10)
PUBLISHED = {  # the share of 40 neighbours kept at each λ, then by metric MDS
    "iris": (0.9093, 0.9138, 0.9128, 0.8330, 0.8072, 0.9532),
    "s1k": (0.4539, 0.4508, 0.4406, 0.2680, 0.2161, 0.1965),
    "oli": (0.5104, 0.4992, 0.4944, 0.4926, 0.4718, 0.4654),
    "frey": (0.5747, 0.5645, 0.5555, 0.5452, 0.4096, 0.3667),
    "coil20": (0.7318, 0.7176, 0.7167, 0.7068, 0.4574, 0.4859),
    "mnist6k": (0.4226, 0.4188, 0.4136, 0.1904, 0.1301, 0.1296),
    "fashion6k": (0.4689, 0.4650, 0.4598, 0.4528, 0.4388, 0.1944),
}
AS_PUBLISHED = {"rescale": False, "clip_quantile": None, "method": "exact"}
SCHEDULE = {"perplexity": 40, "learning_rate": 100, "n_iter": 1000}


def maps(points):
    """Yield each column's title and map, and whether it was reported as collapsed."""
    components = PCA(2, random_state=0).fit_transform(points)
    start = 1e-4 * components / components.std(axis=0)
    for lam in LAMS:
        with warnings.catch_warnings(record=True, action="always", category=scgsne.CollapseWarning) as caught:
            embedding = scgsne.GSNE(lam, init=start, n_jobs=THREADS, **AS_PUBLISHED, **SCHEDULE).fit_transform(points)
        yield f"λ = {lam}", embedding, any(warning.category is scgsne.CollapseWarning for warning in caught)
    mds = MDS(n_init=1, max_iter=100, init="random", random_state=0)
    yield "metric MDS", mds.fit_transform(points, init=components), False


def main():
    rows = []
    figure, axes = plt.subplots(len(PUBLISHED), 6, figsize=(16, 18.5), layout="constrained")
    for (name, published), row_axes in zip(PUBLISHED.items(), axes, strict=True):
        adata = load(f"smallvis_{name}")
        points = adata.obsm["X_pca"].astype(np.float64)
        points -= points.mean(axis=0)
        points /= np.abs(points).max()
        row = {"data": name}
        for (title, embedding, collapsed), theirs, ax in zip(maps(points), published, row_axes, strict=True):
            kept = scgsne.metrics.neighbor_recall(points, embedding, 40, sample_size=len(points))
            row[title] = (f"*{kept:.3f}*" if collapsed else f"{kept:.3f}") + f" ({theirs:.3f})"
            draw_map(ax, embedding, adata.obs["label"], f"{name}, {title}")
        rows.append(row)
        print(row, flush=True)
    publish("smallvis", rows)
    save_figure(figure, "smallvis.jpg")


if __name__ == "__main__":
    main()
