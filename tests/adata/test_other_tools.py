"""Graphs and keys as the tools around us write them."""

import inspect
from dataclasses import replace

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph

import scgsne
from scgsne._adata.read.catalog import Catalog
from scgsne._adata.read.graph import StoredGraph
from scgsne._adata.read.source import Request, find_source

from ..helpers import cells, clusters, map_of, with_graph

OTHER = clusters(300, 8, seed=3)[::-1].copy()
needs_scanpy_1_13 = pytest.mark.skipif(not hasattr(sc.pp, "bbknn"), reason="needs scanpy 1.13")
needs_distances = pytest.mark.skipif(
    "distances" not in inspect.signature(sc.pp.neighbors).parameters, reason="needs scanpy 1.12"
)


@pytest.fixture
def source(workers):
    def find(adata, **request):
        graph = StoredGraph.find(adata, request.get("neighbors_key"))
        return find_source(Catalog.of(adata), graph, Request(**request), workers)

    return find


def wide(**obsm):
    """With enough genes for scanpy to prefer a PCA."""
    return ad.AnnData(clusters(300, 60, seed=5), obsm=obsm)


def in_batches(points):
    adata = wide(X_pca=points)
    adata.obs["batch"] = pd.Categorical(np.where(np.arange(300) < 120, "a", "b"))
    return adata


@needs_scanpy_1_13
def test_bbknn_of_scanpy(points, source):
    sc.pp.bbknn(adata := in_batches(points))
    found = source(adata)
    assert (found.graph.integration, found.edges.indices.shape[1], found.warning) == ("bbknn", 5, None)
    assert found.graph.connectivities is adata.obsp["connectivities"]


def test_a_balanced_graph_mixes_batches_and_keeps_types():
    kind, batch = np.arange(600) % 3, np.arange(600) // 300
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.normal(0, 5, (3, 12))[kind] + rng.normal(size=(600, 12)), 7 * batch])
    lengths = cdist(points, points) + np.diag(np.full(600, np.inf))
    ranks = np.hstack([part.argsort(axis=1).argsort(axis=1) for part in np.hsplit(lengths, 2)])
    weights = np.where(ranks < 3, np.where(batch[:, None] == batch, 1, 0.25), 0)
    adata = with_graph(cells(points), points, 7, bbknn={"trim": 60})
    adata.obsp["distances"] = sparse.csr_matrix(np.where(ranks < 3, lengths, 0))
    adata.obsp["connectivities"] = sparse.csr_matrix(np.maximum(weights, weights.T))
    corrected, plain = (kneighbors_graph(map_of(each), 10).tocoo() for each in (adata, cells(points)))
    assert np.mean(batch[plain.row] != batch[plain.col]) < 0.05
    assert np.mean(batch[corrected.row] != batch[corrected.col]) > 0.35
    assert np.mean(kind[corrected.row] == kind[corrected.col]) > 0.99


def test_bbknn_package_on_fewer_than_its_50_components(points, source):
    pytest.importorskip("bbknn").bbknn(adata := in_batches(points), computation="cKDTree")
    found = source(adata)
    assert (found.graph.integration, found.representation.n_columns, found.warning) == ("bbknn", 12, None)
    assert found.edges is not None


@pytest.mark.parametrize(("params", "integration"), [({"trim": 30}, "bbknn"), ({}, None)])
def test_the_records_of_rapids(points, source, params, integration):
    adata = with_graph(cells(points), points, method="rapids", metric="euclidean", random_state=0, **params)
    assert source(adata).graph.integration == integration


@needs_scanpy_1_13
def test_a_graph_on_a_layer(points):
    adata = wide(X_pca=points)
    adata.layers["scaled"] = clusters(300, 60, seed=6)
    sc.pp.neighbors(adata, use="layers.scaled", n_pcs=5)
    scgsne.tl.gsne(adata, n_iter=5)
    scgsne.tl.compare_topology(adata, n_samples=1, sample_size=10)
    assert adata.uns["gsne"]["params"]["graph"] == "stored"
    for record in ("gsne", "topology"):
        assert {"use_rep": "layers.scaled", "n_pcs": 60}.items() <= adata.uns[record]["params"].items()


@needs_distances
@pytest.mark.parametrize(
    ("distances", "key", "metric"),
    [
        (lambda x: cdist(x, x, "cosine"), "X_pca", "cosine"),
        (lambda x: kneighbors_graph(OTHER, 15, mode="distance"), "X_scVI", "euclidean"),
        (lambda x: cdist(x, x) ** 0.3 + cdist(OTHER, OTHER), "X_pca", "euclidean"),
    ],
)
def test_a_graph_from_given_distances(points, source, distances, key, metric):
    adata = wide(X_pca=points, X_scVI=OTHER)
    sc.pp.neighbors(adata, distances=distances(points))
    found = source(adata)
    assert (found.representation.key, found.representation.metric, found.warning) == (key, metric, None)
    assert found.edges is not None


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("mode", ["distance", "connectivity"])  # on a grid, every distance is 1
@pytest.mark.parametrize("use_rep", [None, "spatial"])
def test_a_spatial_graph_is_used_and_not_called_stale(points, mode, use_rep):
    adata = wide(X_pca=points, spatial=np.random.default_rng(0).random((300, 2)) * 5000)
    graph = kneighbors_graph(adata.obsm["spatial"], 6, mode=mode)
    adata.obsp.update(tissue_distances=graph, tissue_connectivities=(graph > 0).astype(float))
    keys = {f"{name}_key": f"tissue_{name}" for name in ("distances", "connectivities")}
    adata.uns["tissue_neighbors"] = keys | {"params": {"n_neighbors": 6, "coord_type": "generic"}}
    scgsne.tl.gsne(adata, neighbors_key="tissue_neighbors", use_rep=use_rep, n_iter=5)
    assert {"graph": "stored", "use_rep": use_rep or "X_pca"}.items() <= adata.uns["gsne"]["params"].items()


def test_given_distances_that_nothing_reproduces_are_not_dropped_in_silence(points):
    adata = with_graph(cells(points), OTHER, metric=None)
    scgsne.tl.gsne(adata, n_iter=5, n_pcs=4)
    assert {"graph": "stored", "n_pcs": 4}.items() <= adata.uns["gsne"]["params"].items()
    with pytest.warns(UserWarning, match="drops the distances"):
        scgsne.tl.gsne(adata, n_iter=5, perplexity=20)


@pytest.mark.parametrize(("metric", "measured_by"), [("manhattan", "euclidean"), ("cosine", "cosine")])
def test_a_transformer_brings_its_own_metric(points, source, metric, measured_by):
    sc.pp.neighbors(adata := wide(X_pca=points), transformer=KNeighborsTransformer(n_neighbors=10, metric=metric))
    found = source(adata)
    assert found.edges is not None
    assert found.representation.metric == measured_by
    adata.obsm["X_pca"] = clusters(seed=1)
    assert "stale" in source(adata).obstacle


@pytest.mark.parametrize("other", ["pca", "X_pca", "PCA", "X_PCA"])
@pytest.mark.parametrize("built_on", ["pca", "X_pca", "PCA", "X_PCA"])
def test_of_several_pcas_the_one_that_the_edges_match_is_taken(points, source, built_on, other):
    adata = with_graph(wide(**{other: OTHER} | {built_on: points}), points)
    for found in (source(adata), source(adata, use_rep=built_on)):
        assert (found.representation.key, found.edges is not None) == (built_on, True)


def test_a_pca_that_r_renamed_is_still_the_graphs(points, source):
    assert source(with_graph(wide(PCA=points), points, use_rep="X_pca")).edges is not None


def test_with_no_pca_the_other_representations_are_named(source):
    with pytest.warns(UserWarning, match="use_rep='X_scVI'") as caught:
        source(wide(X_scVI=OTHER, X_umap=OTHER[:, :2]))
    assert "X_umap" not in str(caught[0].message)
    with pytest.raises(scgsne.InputError, match="'X_scVI'"):
        source(ad.AnnData(obsm={"X_scVI": OTHER}))


@pytest.mark.parametrize("column", [[1, 0], ["True", "False"], pd.array([True, None], "boolean")])
def test_highly_variable_as_converters_write_it(source, column):
    adata = wide()
    adata.var["highly_variable"] = pd.concat([pd.Series(column)] * 30).array
    with pytest.warns(UserWarning, match="no PCA"):
        (loadings,) = source(adata).representation.new_pca.varm.values()
    np.testing.assert_array_equal(loadings.any(axis=1), [True, False] * 30)


@needs_scanpy_1_13
def test_under_the_preset_of_scanpy_2(monkeypatch):
    try:
        monkeypatch.setattr(sc.settings, "preset", sc.Preset.ScanpyV2Preview)
    except ImportError:
        pytest.skip("needs scanpy[scanpy2]")
    with pytest.warns(UserWarning, match="no PCA"):
        scgsne.tl.gsne(adata := wide(), n_iter=5)
    assert adata.uns["gsne"]["params"]["use_rep"] == "pca"
    drawn = scgsne.pl.gsne(adata, show=False).collections[0].get_offsets()
    np.testing.assert_array_equal(drawn, adata.obsm["X_gsne"])


@pytest.mark.parametrize("copy", [False, True])
def test_a_lazily_read_store_with_tables_in_obsm(points, tmp_path, copy):
    pytest.importorskip("xarray")
    adata = with_graph(in_batches(points), points, use_rep="table")
    adata.obsm["table"] = pd.DataFrame(points, adata.obs_names).rename(columns=str)
    adata.obsm["notes"] = pd.DataFrame({"a": "text", "b": 1.0}, adata.obs_names)
    adata.write_zarr(tmp_path / "cells.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.zarr")
    result = scgsne.tl.gsne(lazy, n_iter=5, copy=copy) or lazy
    scgsne.tl.gsne(adata, n_iter=5)
    np.testing.assert_array_equal(result.obsm["X_gsne"], adata.obsm["X_gsne"])
    scgsne.tl.compare_topology(result, n_samples=1, sample_size=10)
    scgsne.tl.check_map(result, groupby="batch")
    assert np.isfinite(result.obs["gsne_local"]).all()
    scgsne.tl.project(result, adata, key_added="placed")
    _, by_gene = scgsne.pl.gsne(result, color=["batch", "7"], sort_order=False, show=False)
    np.testing.assert_array_equal(by_gene.collections[0].get_array(), adata.X[:, 7])


def test_a_dask_x_too_large_for_a_pca_is_refused_unread():
    def refuse(block):
        raise AssertionError("X was read")

    adata = ad.AnnData(da.zeros((40_000, 30_000)).map_blocks(refuse, meta=np.zeros((0, 0))))
    with pytest.raises(scgsne.InputError, match=r"sc\.pp\.pca"):
        scgsne.tl.gsne(adata)


def test_tied_edges_favour_no_rows(workers):
    adata = cells(np.eye(400))
    adata.obsp["distances"] = sparse.csr_matrix(1 - np.eye(400))
    edges = replace(StoredGraph.find(adata, None), n_neighbors=11).edges(10, workers)
    assert 0.45 < (edges.indices < 200).mean() < 0.55
    assert np.bincount(edges.indices.ravel()).max() < 30


def test_a_stale_condition_is_noticed_however_the_rows_are_interleaved(source):
    points = clusters(397)  # 100 evenly spaced rows of these are all even
    points[1::2] += 100
    adata = with_graph(cells(points.copy()), points)
    adata.obsm["X_pca"][1::2] = clusters(198, seed=1) + 100
    assert "stale" in source(adata).obstacle
