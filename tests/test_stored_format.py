"""A file written at each format version stays usable. Add a file for a new version; never regenerate one."""

import pickle
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from matplotlib import pyplot as plt
from sklearn.base import clone

import scgsne
from scgsne._adata.read.catalog import Catalog
from scgsne._migrate import FORMAT_VERSION

from .helpers import cells, saved_and_read, untouched

DATA = Path(__file__).parent / "data"


def assert_placed_as_before(placed, expected, embedding):
    assert np.quantile(np.linalg.norm(placed - expected, axis=1), 0.9) < 0.01 * embedding.std()


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_stored_file_takes_new_cells_where_it_did_and_can_be_drawn(version, tmp_path):
    adata = ad.read_h5ad(DATA / f"format_{version}.h5ad")
    assert adata.uns["gsne"]["format_version"] == version
    with untouched(adata):
        placed = scgsne.tl.project(cells(adata.uns["query"]["X_pca"]), adata, copy=True)
        scgsne.pl.report(adata, tmp_path / "report.html")
    assert_placed_as_before(placed.obsm["X_gsne"], adata.uns["query"]["X_gsne"], adata.obsm["X_gsne"])
    if version == 1:
        scgsne.tl.check_map(adata)
        scgsne.tl.find_loops(adata)
    for name in set(scgsne.pl.__all__) - {"report", "explain"}:
        assert getattr(scgsne.pl, name)(adata, show=False) is not None
    plt.close("all")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_landmark_projected_turned_and_flavoured_maps_stay_usable(version, tmp_path):
    adata = ad.read_h5ad(DATA / f"format_{version}_variants.h5ad")
    expected = dict(adata.uns["query"])
    query, records = cells(expected.pop("X_pca")), Catalog.of(adata).records
    for key in (*expected, "projected"):
        assert (records[key]["kind"], records[key]["format_version"]) == ("map", FORMAT_VERSION)
        assert scgsne.pl.gsne(adata, basis=key, show=False).get_xlabel() == "g-SNE 1"
    plt.close("all")
    with untouched(adata):
        for key, places in expected.items():
            placed = scgsne.tl.project(query, adata, basis=key, copy=True).obsm[key]
            assert_placed_as_before(placed, places, adata.obsm[key])
        scgsne.pl.report(adata, tmp_path / "report.html", bases=[*expected, "projected"])
    scgsne.tl.gsne(adata, key_added="landmarks", n_iter=5)
    assert saved_and_read(adata, tmp_path, "h5ad").uns["projected"]["format_version"] == version


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_pickled_estimator_transforms_as_it_did_and_fits_again(version):
    for fitted, query, expected in pickle.loads((DATA / f"format_{version}.pickle").read_bytes()).values():
        assert_placed_as_before(pickle.loads(pickle.dumps(fitted)).transform(query), expected, fitted.embedding_)
        assert clone(fitted).get_params() == fitted.get_params()
        assert "GSNE" in repr(fitted)
        assert not hasattr(fitted, "flavor")
        assert np.isfinite(fitted.set_params(metric="euclidean", n_iter=5).fit_transform(query)).all()


def test_a_later_format_is_refused():
    with pytest.raises(scgsne.InputError, match="Upgrade"):
        scgsne.GSNE().__setstate__({"format_version": FORMAT_VERSION + 1})
