"""Each method as a function from points to a map, at its defaults, on the same number of threads."""

import os
import warnings
from functools import cache, partial

import numpy as np
from common import THREADS, cells

import scgsne

os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(THREADS)
warnings.simplefilter("ignore", FutureWarning)


@cache
def named_cells(n_cells):
    """A user already has an AnnData, so naming its cells is no part of a map's time."""
    return cells(np.empty((n_cells, 1))).obs


def gsne(points):
    adata = cells(points, named_cells(len(points)))
    scgsne.tl.gsne(adata, n_jobs=THREADS)
    return adata.obsm["X_gsne"]


def manifolds(points, method="TSNE", approx="fft_3k"):
    import manifolds_rs

    return getattr(manifolds_rs, method)(approx=approx).fit_transform(points)


dreams = partial(manifolds, method="DREAMS", approx="qd")


def h2pack(points):
    import tsne_h2pack

    return tsne_h2pack.TSNE(init="random", n_jobs=THREADS).fit_transform(points)


def intelex(points):
    from sklearnex.manifold import TSNE

    return TSNE(n_jobs=THREADS).fit_transform(points)


def scran(points):
    import scranpy

    return scranpy.run_tsne(points.T.astype(np.float64), num_threads=THREADS)


def opentsne(points):
    import openTSNE

    return openTSNE.TSNE(n_jobs=THREADS, random_state=0).fit(points)


def umap(points, **options):
    from umap import UMAP

    return UMAP(n_jobs=THREADS, **options).fit_transform(points)


def pacmap(points):
    from pacmap import PaCMAP

    return PaCMAP().fit_transform(points)


METHODS = {
    "g-SNE": gsne,
    "t-SNE, tsne-h2pack": h2pack,
    "t-SNE, manifolds-rs": partial(manifolds, approx="qd"),
    "DREAMS, manifolds-rs": dreams,
    "t-SNE, scikit-learn-intelex": intelex,
    "t-SNE, scranpy": scran,
    "t-SNE, openTSNE": opentsne,
    "UMAP, umap-learn 0.6": partial(umap, compatibility_layout=False),
    "PaCMAP": pacmap,
}
