import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anndata as ad
import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import scgsne

from . import oracle

DATA = Path(os.environ.get("SCGSNE_DATA", Path(__file__).parents[2] / "shared" / "data"))


BARE = {
    "n_neighbors": 14,
    "perplexity": 7,
    "exaggeration": 1,
    "pressure": 0,
    "denoise": False,
    "tension": 0,
    "floor": 1,
    "clip_quantile": 0.95,
}


def real_data(name):
    if not (DATA / f"{name}.h5ad").exists():
        pytest.skip(f"{name}.h5ad is not in SCGSNE_DATA")
    return ad.read_h5ad(DATA / f"{name}.h5ad")


def clusters(n_cells=300, n_features=12, seed=0):
    """Five groups at unequal distances, each with a few long axes. Cell i is in group i % 5."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(5, n_features)) * np.linspace(3, 9, 5)[:, None]
    noise = rng.normal(size=(n_cells, n_features)) * 2 * 0.7 ** np.arange(n_features)
    return (centres[np.arange(n_cells) % 5] + noise).astype(np.float32)


def atlas(name):
    """Cells with a `label` and a `batch`: real ones, or eight donors' "simulated" types, which overlap."""
    if name != "simulated":
        return real_data(name)
    rng, n_cells = np.random.default_rng(0), 10_000  # an accuracy on fewer is too noisy to compare
    labels, donors = rng.choice(8, n_cells, p=np.arange(1, 9) / 36), rng.integers(8, size=n_cells)
    points = rng.normal(size=(8, 12))[labels] + rng.normal(0, 0.2, (8, 12))[donors] + rng.normal(size=(n_cells, 12))
    adata = cells(points.astype(np.float32))
    adata.obs["label"], adata.obs["batch"] = pd.Categorical(labels.astype(str)), pd.Categorical(donors)
    return adata


def cells(points):
    return ad.AnnData(obsm={"X_pca": points})


def with_graph(adata, points, n_neighbors=15, **params):
    """Store an exact graph as other tools do, with any `params`."""
    lengths = np.sqrt(oracle.squared(points)) + np.diag(np.full(len(points), np.inf))
    nearest = np.argsort(lengths, axis=1)[:, : n_neighbors - 1]
    starts = np.arange(0, nearest.size + 1, n_neighbors - 1)
    values = np.take_along_axis(lengths, nearest, axis=1).ravel()
    adata.obsp["distances"] = sparse.csr_matrix((values, nearest.ravel(), starts), lengths.shape)
    adata.uns["neighbors"] = {"params": {"n_neighbors": n_neighbors, **params}}
    return adata


def embedded(adata, **options):
    return scgsne.tl.gsne(adata, copy=True, **options)


def map_of(adata, **options):
    return embedded(adata, **options).obsm["X_gsne"]


def assert_good_map(points, embedding, recall=0.6, correlation=0.8):
    assert np.isfinite(embedding).all()
    assert oracle.recall(points, embedding).mean() > recall
    assert oracle.correlation(points, embedding) > correlation


@contextmanager
def untouched(adata):
    def digest():
        parts = [dict(getattr(adata, name)) for name in ("obsm", "obsp", "varm", "uns")]
        return joblib.hash([parts, adata.X, adata.obs.to_dict("list"), adata.is_view])

    before = digest()
    yield
    assert digest() == before


def saved_and_read(adata, folder, kind):
    path = folder / f"saved.{kind}"
    getattr(adata, f"write_{kind}")(path)
    return getattr(ad, f"read_{kind}")(path)


def run_python(*arguments, env=None, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True, timeout=300)
