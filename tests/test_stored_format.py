"""A file written at each format version stays usable. Add a file for a new version; never regenerate one."""

import pickle
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from matplotlib import pyplot as plt
from sklearn.base import clone

import scgsne

from .helpers import cells


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_file_takes_new_cells_where_it_did_and_can_be_drawn(version):
    adata = ad.read_h5ad(Path(__file__).parent / "data" / f"format_{version}.h5ad")
    assert adata.uns["gsne"]["format_version"] == version
    placed = scgsne.tl.project(cells(adata.uns["query"]["X_pca"]), adata, copy=True)
    errors = np.linalg.norm(placed.obsm["X_gsne"] - adata.uns["query"]["X_gsne"], axis=1)
    assert np.quantile(errors, 0.9) < 0.01 * adata.obsm["X_gsne"].std()
    if version == 1:
        scgsne.tl.check_map(adata)
        scgsne.tl.find_loops(adata)
    for name in set(scgsne.pl.__all__) - {"report"}:
        assert getattr(scgsne.pl, name)(adata, show=False) is not None
    plt.close("all")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_an_estimator_pickled_by_release_0_2_transforms_as_it_did(metric):
    fitted, query, expected = pickle.loads((Path(__file__).parent / "data" / "format_2.pickle").read_bytes())[metric]
    errors = np.linalg.norm(fitted.transform(query) - expected, axis=1)
    assert np.quantile(errors, 0.9) < 0.01 * fitted.embedding_.std()
    assert clone(fitted).get_params() == fitted.get_params()
    assert "GSNE" in repr(fitted)
