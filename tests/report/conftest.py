from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scgsne
from scgsne._report import features

from ..helpers import clusters


def study():
    """A ring and three blobs. The map `good` is nearly the data; `bad` cuts the ring, tears A, and lays C against B."""
    rng = np.random.default_rng(0)
    phase, codes = rng.uniform(0, 2 * np.pi, 300), np.repeat([0, 1, 2, 3], [300, 150, 150, 100])
    blobs = np.array([[0, 0], [22, 8], [22, -8], [34, 0]])[codes] + rng.normal(0, 1, (700, 2))
    good = np.vstack([7 * np.column_stack([np.cos(phase), np.sin(phase)]) + 0.3 * blobs[:300], blobs[300:]])
    data = np.column_stack([good, rng.normal(0, 0.1, (700, 4))]) @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    bad = good.copy()
    bad[:300] = np.column_stack([4 * phase - 15, 0.3 * blobs[:300, 0]])
    bad[(codes == 1) & (good[:, 0] > 22)] += [-25, 10]
    bad[codes == 3] += [-11.5, -8]
    obs = {
        "cell_type": pd.Categorical.from_codes(codes, ["cycling", "A", "B", "C"]),
        "batch": np.where(np.arange(700) % 2, "one", "two"),
        "patient": "a secret",
        "depth": np.where(codes == 3, np.nan, np.arange(700)),
    }
    adata = ad.AnnData(np.column_stack([codes == 2, codes]).astype(np.float32), pd.DataFrame(obs, names(700)))
    adata.var_names = ["CD3E", "UNASKED"]
    adata.obsm.update({"X_pca": data, "X_good": good, "X_bad": bad})
    adata.uns["cell_type_colors"] = ["#ff0000", "#00aa00", "#0000ff", "#aa00aa"]
    return adata


def names(count):
    return [f"cell {number}" for number in range(count)]


@pytest.fixture(autouse=True)
def _quick_new_maps(monkeypatch):
    """Ten fits a report would be most of the time. These data are nearly flat, so principal components will do."""

    def flattened(points):
        return np.dot(points, np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][:2].T)

    monkeypatch.setattr(features, "GSNE", lambda **_: SimpleNamespace(fit_transform=flattened))


@pytest.fixture(scope="session")
def _checked():
    adata = study()
    scgsne.tl.compare_topology(adata, use_rep="X_pca", n_samples=3, sample_size=30)
    scgsne.tl.find_loops(adata, use_rep="X_pca", n_resamples=4)
    for basis in ("good", "bad"):
        scgsne.tl.check_map(adata, basis, groupby="cell_type", use_rep="X_pca")
    return adata


@pytest.fixture
def checked(_checked):
    return _checked.copy()


@pytest.fixture
def few():
    """Too few cells for the slow checks to take long."""
    points = clusters(40)
    return ad.AnnData(obs=pd.DataFrame(index=names(40)), obsm={"X_pca": points, "X_umap": points[:, :2]})


@pytest.fixture(scope="session")
def file(_checked, tmp_path_factory):
    options = {"bases": ["good", "bad"], "color": ["batch", "depth", "CD3E"], "use_rep": "X_pca"}
    return scgsne.pl.report(_checked, tmp_path_factory.mktemp("page") / "report.html", **options).path
