import anndata as ad
import numpy as np
import pytest
import scanpy as sc

import scgsne

from ..helpers import clusters, map_of


@pytest.fixture(params=["text", "accessor"])
def named(request):
    if request.param == "text":
        return lambda section, key: f"{section}.{key}"
    accessors = pytest.importorskip("anndata.acc").A
    return lambda section, key: getattr(accessors, section)[key]


def test_a_fit_takes_accessors(adata, named):
    adata.obsm["it's"] = clusters(seed=1)
    adata.obsp["mine"] = adata.obsp["connectivities"]
    for plain, spelled in [
        ({"use_rep": "it's"}, {"use_rep": named("obsm", "it's")}),
        ({"init_pos": "X_pca"}, {"init_pos": named("obsm", "X_pca")}),
        ({}, {"neighbors_key": named("obsp", "connectivities")}),
    ]:
        np.testing.assert_array_equal(map_of(adata, n_iter=5, **spelled), map_of(adata, n_iter=5, **plain))
    scgsne.tl.gsne(adata, n_iter=5, use_rep="it's", neighbors_key=named("obsp", "mine"))
    assert adata.uns["gsne"]["params"]["neighbors_key"] == "obsp.mine"
    with pytest.raises(KeyError, match="'X_pca'"):
        scgsne.tl.gsne(adata, use_rep=named("obsm", "absent"))


def test_checks_and_projection_take_accessors(adata, named):
    adata.obsm["X_flat"], adata.obs["kept"] = adata.obsm["X_pca"][:, :2], np.arange(300) < 200
    scgsne.tl.check_map(adata, named("obsm", "X_flat"), groupby=named("obs", "label"), mask_obs=named("obs", "kept"))
    assert {"basis": "X_flat", "groupby": "label"}.items() <= adata.uns["flat_check"]["params"].items()
    assert adata.obs["flat_local"].notna().sum() == 200
    scgsne.tl.compare_topology(adata, named("obsm", "X_flat"), n_samples=1, sample_size=10)
    assert "X_flat" in adata.uns["topology"]["maps"]

    reference = ad.AnnData(clusters())
    sc.pp.pca(reference, n_comps=3)
    query = ad.AnnData(np.zeros((300, 12)), layers={"values": clusters()})
    scgsne.pp.project_pca(query, reference, basis=named("obsm", "X_pca"), layer=named("layers", "values"))
    np.testing.assert_allclose(query.obsm["X_pca"], reference.obsm["X_pca"], atol=1e-3)


@pytest.mark.parametrize("key", ["layers.scaled", "X"])
def test_a_check_is_outdated_once_its_matrix_has_changed(points, key):
    adata = ad.AnnData(points.copy(), layers={"scaled": points.copy()}, obsm={"X_flat": points[:, :2].copy()})
    scgsne.tl.check_map(adata, "flat", use_rep=key)
    (adata.X if key == "X" else adata.layers["scaled"])[0] += 1
    with pytest.raises(scgsne.InputError, match=f"`{key}` has changed"):
        scgsne.pl.check_map(adata, "flat", show=False)
