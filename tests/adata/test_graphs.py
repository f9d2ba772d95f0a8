import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.neighbors import KNeighborsTransformer

import scgsne
from scgsne._adata.read import gaps

from .. import oracle
from ..helpers import assert_good_map, cells, clusters, embedded, map_of, saved_and_read, with_graph


def params(adata, **options):
    return embedded(adata, n_iter=5, **options).uns["gsne"]["params"]


def with_itself(graph):
    coo, diagonal = graph.tocoo(), np.arange(graph.shape[0])
    return sparse.csr_matrix((np.r_[coo.data, 0 * diagonal], (np.r_[coo.row, diagonal], np.r_[coo.col, diagonal])))


def with_long_indices(graph):
    graph = graph.copy()
    graph.indices, graph.indptr = graph.indices.astype(np.int64), graph.indptr.astype(np.int64)
    return graph


@pytest.mark.parametrize(
    "layout",
    [
        with_itself,
        with_long_indices,
        sparse.csr_array,
        sparse.csc_matrix,
        lambda g: g.sorted_indices(),
        lambda g: g.toarray(),
    ],
)
def test_layouts_of_one_graph_give_the_same_bits(adata, layout):
    clean = map_of(adata, n_iter=30)
    adata.obsp["distances"] = layout(adata.obsp["distances"])
    np.testing.assert_array_equal(map_of(adata, n_iter=30), clean)


@pytest.mark.parametrize(
    "record",
    [None, {}, {"params": {}}, {"params": {"n_neighbors": np.array([15]), "metric": np.array(["euclidean"])}}],
)
def test_sparse_descriptions_of_one_graph_give_the_same_bits(adata, record):
    clean = map_of(adata, n_iter=30)
    adata.uns = {} if record is None else {"neighbors": record}
    np.testing.assert_array_equal(map_of(adata, n_iter=30), clean)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_saved_graph_gives_the_same_bits(adata, tmp_path, kind):
    sc.pp.neighbors(adata, use_rep="X_pca", n_pcs=6)
    np.testing.assert_array_equal(map_of(saved_and_read(adata, tmp_path, kind), n_iter=30), map_of(adata, n_iter=30))


@pytest.mark.parametrize(
    "options",
    [
        {"knn": False, "method": "gauss"},
        {"transformer": KNeighborsTransformer(n_neighbors=15)},
        {"metric": "manhattan"},
    ],
)
def test_other_graphs_of_scanpy(adata, points, options):
    sc.pp.neighbors(adata, use_rep="X_pca", **options)
    result = embedded(adata)
    assert result.uns["gsne"]["params"]["graph"] == "stored"
    assert params(adata, perplexity=7)["n_neighbors"] in (14, 15)  # a perplexity that needs no widening
    assert_good_map(points, result.obsm["X_gsne"])


def test_a_small_dense_graph_is_not_taken_for_all_pairs(points):
    adata = with_graph(cells(points[:20]), points[:20])
    clean = map_of(adata, n_iter=30)
    adata.obsp["distances"] = adata.obsp["distances"].toarray()
    np.testing.assert_array_equal(map_of(adata, n_iter=30), clean)


def test_rows_of_differing_length(adata, points):
    adata.obsp["distances"] = adata.obsp["distances"].maximum(adata.obsp["distances"].T)
    assert params(adata)["graph"] == "stored"
    assert_good_map(points, map_of(adata))


def test_the_graph_decides_the_representation(adata):
    adata.obsm["X_scVI"] = latent = clusters(300, 8, seed=3)[::-1].copy()
    sc.pp.neighbors(adata, use_rep="X_scVI", n_pcs=5, n_neighbors=21, key_added="latent")
    result = embedded(adata, neighbors_key="latent", perplexity=10)
    expected = {"use_rep": "X_scVI", "n_pcs": 5, "neighbors_key": "latent", "n_neighbors": 20, "perplexity": 10}
    assert expected.items() <= result.uns["gsne"]["params"].items()
    assert_good_map(latent[:, :5], result.obsm["X_gsne"])


def test_narrow_x_is_preferred_to_its_pca_as_in_scanpy(points):
    adata = ad.AnnData(points)
    sc.pp.pca(adata, n_comps=3)
    sc.pp.neighbors(adata)
    assert {"use_rep": "X", "graph": "stored"}.items() <= params(adata).items()


def test_unrecorded_n_pcs_is_read_off_the_edge_lengths(pbmc):
    assert {"n_pcs": 30, "graph": "stored", "n_neighbors": 9}.items() <= params(pbmc, perplexity=4).items()


def test_under_cosine_the_global_term_measures_directions(points):
    adata = cells(points * np.random.default_rng(0).lognormal(0, 1, (300, 1)).astype(np.float32))
    sc.pp.neighbors(adata, use_rep="X_pca", metric="cosine")
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    for options, graph in (({}, "stored"), ({"perplexity": 10, "method": "exact"}, "searched")):
        result = embedded(adata, **options)
        assert {"metric": "cosine", "graph": graph}.items() <= result.uns["gsne"]["params"].items()
        assert_good_map(directions, result.obsm["X_gsne"], recall=0.55)


@pytest.mark.parametrize(
    ("options", "graph"),
    [
        ({"perplexity": 7}, "stored"),
        ({"use_rep": "pca", "n_pcs": 12}, "stored"),
        ({"method": "exact"}, "stored"),
        ({"perplexity": 7.5}, "stored"),
        ({"perplexity": 5, "method": "exact"}, "searched"),
        ({"n_pcs": 4}, "searched"),
        ({"use_rep": "other"}, "searched"),
    ],
)
def test_when_the_graph_can_serve(adata, log, options, graph):
    adata.obsm["other"] = clusters(seed=1)
    assert params(adata, **options)["graph"] == graph
    assert ("searching" in log.getvalue()) == (graph == "searched")


@pytest.mark.parametrize("copy", [False, True])
def test_a_subset_is_searched_again(adata, points, log, copy):
    mask = np.random.default_rng(0).random(300) < 0.4
    subset = adata[mask].copy() if copy else adata[mask]
    scgsne.tl.gsne(subset)
    assert "has lost" in log.getvalue()
    assert "X_gsne" not in adata.obsm
    assert subset.uns["neighbors"] is not adata.uns["neighbors"]
    np.testing.assert_array_equal(subset.obsm["X_gsne"], map_of(cells(points[mask])))


def test_a_graph_is_stale_after_a_subset_and_a_new_pca(pbmc):
    sc.pp.neighbors(pbmc)
    myeloid = pbmc[pbmc.obs["bulk_labels"].isin(["Dendritic", "CD14+ Monocyte"])].copy()
    sc.pp.pca(myeloid)
    with pytest.warns(UserWarning, match=r"stale.*sc\.pp\.neighbors") as caught:
        embedding = map_of(myeloid, n_iter=30)
    assert caught[0].filename.endswith("helpers.py")
    np.testing.assert_array_equal(embedding, map_of(cells(myeloid.obsm["X_pca"]), n_iter=30))


def test_similarities_are_not_taken_for_distances(adata, points):
    adata.obsp["distances"] = adata.obsp["connectivities"]
    with pytest.warns(UserWarning, match="stale"):
        assert_good_map(points, map_of(adata))


def test_a_graph_whose_representation_is_gone(adata):
    adata.uns["neighbors"]["params"]["use_rep"] = "X_harmony"
    with pytest.warns(UserWarning, match="gone.*sc.pp.neighbors"):
        assert params(adata)["graph"] == "searched"


@pytest.mark.parametrize("change", [lambda x: x * 1e4, lambda x: x.astype(np.float16)])
def test_a_change_that_keeps_the_neighbours_is_not_stale(adata, change):
    adata.obsm["X_pca"] = change(adata.obsm["X_pca"])
    assert params(adata)["graph"] == "stored"


@pytest.mark.parametrize("n_copies", [3, 200])
@pytest.mark.parametrize("drop_zeros", [False, True])
def test_duplicated_cells(points, n_copies, drop_zeros):
    adata = cells(np.vstack([points, np.repeat(points[:1], n_copies, axis=0)]))
    sc.pp.neighbors(adata, use_rep="X_pca")
    if drop_zeros:
        adata.obsp["distances"].eliminate_zeros()
    embedding = map_of(adata)
    assert_good_map(points, embedding[:300], recall=0.55)
    assert (oracle.squared(embedding)[300:, :300].argmin(axis=1) % 5 == 0).all()  # beside their own cluster


INTEGRATED = {
    "bbknn": {"bbknn": {"trim": 60}, "use_rep": "X_pca", "n_pcs": 12, "metric": "euclidean"},
    "WNN": {"use_rep": {"rna": -1, "protein": "X_pca"}, "n_pcs": {"rna": -1, "protein": -1}},
}


@pytest.mark.parametrize("kind", INTEGRATED)
def test_an_integrating_graph_is_kept_and_its_limit_stated(points, kind):
    adata = with_graph(cells(points), points if kind == "bbknn" else points[:, :3], **INTEGRATED[kind])
    with pytest.warns(UserWarning, match=f"Only the local term follows the {kind}"):
        assert params(adata, denoise=False)["graph"] == "stored"
    assert params(adata)["graph"] == "stored"


@pytest.mark.parametrize("kind", INTEGRATED)
@pytest.mark.parametrize(("step", "options"), [(4, {}), (1, {"perplexity": 20}), (1, {"n_landmarks": 100})])
def test_an_integrating_graph_is_never_replaced_in_silence(points, kind, step, options):
    adata = with_graph(cells(points), points, **INTEGRATED[kind])[::step]
    with pytest.warns(UserWarning, match=f"drops what {kind} did"):
        assert params(adata, **options)["graph"] == "searched"


def two_batches(n_cells=400):
    """Return cells whose batches mix in `X_harmony` and not in `X_pca`, and their batches."""
    rng, batch = np.random.default_rng(0), np.arange(n_cells) % 2
    corrected = (rng.normal(0, 4, (3, 12))[rng.integers(3, size=n_cells)] + rng.normal(size=(n_cells, 12))).astype("f4")
    return ad.AnnData(obsm={"X_pca": corrected + 3 * batch[:, None], "X_harmony": corrected}), batch


def share_from_own_batch(embedding, batch):
    return (batch[oracle.squared(embedding).argsort(axis=1)[:, 1:11]] == batch[:, None]).mean()


@pytest.mark.parametrize("method", ["umap", "gauss"])
@pytest.mark.parametrize("left", ["record", "bare record", "no record", "no representation", "no matrix"])
def test_a_graph_without_distances(method, left):
    adata, batch = two_batches()
    sc.pp.neighbors(adata, use_rep="X_harmony", method=method)
    del adata.obsp["distances"]
    if left == "no matrix":
        del adata.obsp["connectivities"]
    elif left != "record":
        adata.uns = {"neighbors": {"connectivities_key": "connectivities"}} if left == "bare record" else {}
    if left == "no representation":
        del adata.obsm["X_harmony"]
    result = embedded(adata)
    assert result.uns["gsne"]["params"]["use_rep"] == ("X_pca" if left == "no representation" else "X_harmony")
    assert result.uns["gsne"]["params"]["graph"] == ("stored" if left == "no representation" else "searched")
    assert share_from_own_batch(result.obsm["X_gsne"], batch) < 0.65


def test_connectivities_give_way_to_a_request_and_can_be_stale():
    adata, _ = two_batches()
    sc.pp.neighbors(adata, use_rep="X_harmony")
    del adata.obsp["distances"]
    assert params(adata, use_rep="X_pca")["graph"] == "searched"
    adata.obsm["X_harmony"] = clusters(400)
    with pytest.warns(UserWarning, match="no longer match"):
        assert params(adata)["graph"] == "stored"
    adata.uns = {}
    assert params(adata, use_rep="X_harmony")["graph"] == "searched"
    adata.obsp["connectivities"].data[0] = np.nan
    with pytest.raises(scgsne.InputError, match="finite and positive"):
        params(adata)


@pytest.mark.parametrize(("n_first", "shuffled"), [(150, False), (280, True)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_graphs_joined_by_concat_are_searched_again(points, n_first, shuffled, metric):
    parts = [cells(part) for part in np.split(points, [n_first])]
    for part in parts:
        sc.pp.neighbors(part, use_rep="X_pca", metric=metric, method="gauss")
    adata = ad.concat(parts, pairwise=True, index_unique="-")
    adata = adata[np.random.default_rng(0).permutation(300)].copy() if shuffled else adata
    with pytest.warns(UserWarning, match="concat"):
        result = embedded(adata, n_iter=30)
    assert result.uns["gsne"]["params"]["graph"] == "searched"
    if metric != "cosine":
        np.testing.assert_array_equal(result.obsm["X_gsne"], map_of(cells(adata.obsm["X_pca"]), n_iter=30))


def test_a_concat_is_noticed_where_only_a_share_of_the_cells_is_searched(points, monkeypatch):
    monkeypatch.setattr(gaps, "_FEWEST_TARGETS", 30)
    parts = [with_graph(cells(part), part) for part in np.split(points, 2)]
    assert params(with_graph(cells(points), points))["graph"] == "stored"
    with pytest.warns(UserWarning, match="concat"):
        params(ad.concat(parts, pairwise=True, index_unique="-"))


def test_a_concat_of_distinct_types_lacks_nothing(points):
    parts = [with_graph(cells(part), part) for part in (points[:150], points[150:] + 100)]
    assert params(ad.concat(parts, pairwise=True, index_unique="-"))["graph"] == "stored"


def test_a_balanced_graph_without_a_record_is_named_and_kept():
    adata, batch = two_batches()
    lengths = np.sqrt(oracle.squared(adata.obsm["X_pca"])) + np.diag(np.full(400, np.inf))
    ranks = np.empty_like(lengths)
    for own in (0, 1):
        ranks[:, batch == own] = lengths[:, batch == own].argsort(axis=1).argsort(axis=1)
    adata.obsp["distances"] = sparse.csr_matrix(np.where(ranks < 5, lengths, 0))
    with pytest.warns(UserWarning, match=r"lacks \d\d% of the edges.*used as it is"):
        assert {"graph": "stored", "n_neighbors": 10}.items() <= params(adata).items()
    adata.uns["neighbors"] = {"params": {"metric": "precomputed"}}
    assert {"graph": "stored", "n_neighbors": 10}.items() <= params(adata).items()


@pytest.mark.parametrize("n_neighbors", [2, 3, 5])
def test_a_graph_too_narrow_to_widen(points, log, n_neighbors):
    narrow = with_graph(cells(points), points, n_neighbors)
    np.testing.assert_array_equal(map_of(narrow, n_iter=30), map_of(cells(points), n_iter=30))
    assert "too few to widen" in log.getvalue()
    sc.pp.neighbors(narrow, n_neighbors, use_rep="X_pca", metric="manhattan")
    with pytest.warns(UserWarning, match="fall into pieces"):
        params(narrow)


def test_n_neighbors_is_kept_or_the_user_is_told(adata):
    sc.pp.neighbors(adata, 200, use_rep="X_pca", metric="manhattan", method="gauss")
    assert params(adata, n_neighbors=150)["n_neighbors"] == 150
    with pytest.warns(UserWarning, match="n_neighbors=250 is lowered"):
        assert params(adata, n_neighbors=250)["n_neighbors"] == 199
