import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

import scgsne
from scgsne import InputError

from .. import oracle
from ..helpers import atlas, cells, clusters, embedded, real_data, saved_and_read, untouched

POINTS = clusters(500)


@pytest.fixture(scope="module")
def _reference():
    return embedded(cells(POINTS[:400].copy()))


@pytest.fixture
def reference(_reference):
    return _reference.copy()


@pytest.fixture
def query():
    return cells(POINTS[400:].copy())


def label_accuracy(known, known_labels, new, new_labels):
    return KNeighborsClassifier(10).fit(known, known_labels).score(new, new_labels)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_reference_from_disk_places_cells_as_the_estimator_does(reference, query, tmp_path, kind):
    reference = saved_and_read(reference, tmp_path, kind)
    with untouched(reference):
        scgsne.tl.project(query, reference)
    np.testing.assert_array_equal(query.obsm["X_gsne"], scgsne.GSNE().fit(POINTS[:400]).transform(POINTS[400:]))
    assert label_accuracy(reference.obsm["X_gsne"], np.arange(400) % 5, query.obsm["X_gsne"], np.arange(100) % 5) == 1
    assert "gsne_distance" in saved_and_read(query, tmp_path, kind).obs


def test_keys_and_copy(query):
    reference = embedded(cells(POINTS[:400]), key_added="X_atlas", n_pcs=5, floor="fit")
    with untouched(query):
        result = scgsne.tl.project(query, reference, basis="atlas", key_added="X_mapped", copy=True)
    assert result.obsm["X_mapped"].shape == (100, 2)
    assert result.obs["mapped_distance"].median() == pytest.approx(1, abs=0.25)


def test_a_cosine_reference_ignores_the_length_of_a_cell(query):
    reference = cells(POINTS[:400])
    sc.pp.neighbors(reference, use_rep="X_pca", metric="cosine")
    scgsne.tl.gsne(reference)
    plain, longer = (scgsne.tl.project(cells(POINTS[400:] * k), reference, copy=True).obsm["X_gsne"] for k in (1, 64))
    np.testing.assert_array_equal(plain, longer)


def test_a_new_cell_type_is_marked_counted_and_not_labelled(query):
    known = np.arange(400) % 5 != 4
    reference = embedded(cells(POINTS[:400][known]))
    reference.obs["type"] = pd.Categorical(np.arange(400)[known] % 5)
    with pytest.warns(UserWarning, match="20 of 100 cells.*anchor=") as caught:
        scgsne.tl.project(query, reference, obs="type")
    assert len(caught) == 1
    is_new, distance = np.arange(100) % 5 == 4, query.obs["gsne_distance"]
    assert distance[is_new].min() > 2 * distance[~is_new].max()
    np.testing.assert_array_equal(query.obs["gsne_novel"], is_new)
    np.testing.assert_array_equal(query.obs["type"].isna(), is_new)
    with pytest.warns(UserWarning, match="20 of 100 cells"):
        guessed = scgsne.tl.project(cells(POINTS[400:]), reference, obs="type", label_novel=True, copy=True)
    assert guessed.obs["type"].notna().all()
    scgsne.tl.gsne(query, n_iter=5)
    assert not {"gsne_novel", "gsne_distance"} & set(query.obs)


def test_a_quiet_new_type_beside_a_noisy_one_is_novel_though_it_is_no_farther():
    rng = np.random.default_rng(0)
    spread = np.r_[0.2, np.ones(19)]
    known, quiet = rng.normal(size=(1200, 20)) * spread, 0.3 * rng.normal(size=(100, 20)) * spread + 2.2 * np.eye(20)[0]
    with pytest.warns(UserWarning, match="unlike any"):
        found = scgsne.tl.project(
            cells(np.vstack([quiet, known[1000:]])), embedded(cells(known[:1000]), n_iter=5), copy=True
        )
    assert found.obs["gsne_distance"][:100].median() < 1.1
    assert found.obs["gsne_novel"][:100].mean() > 0.9
    assert found.obs["gsne_novel"][100:].mean() < 0.03


@pytest.mark.parametrize(("name", "withheld"), [("stephenson_pbmc", "B_cell"), ("pbmc3k", "B")])
def test_withheld_b_cells_are_novel(name, withheld):
    adata = real_data(name)
    new, is_b = np.random.default_rng(0).random(adata.n_obs) < 0.5, (adata.obs["label"] == withheld).to_numpy()
    reference = embedded(cells(adata.obsm["X_pca"][~new & ~is_b]), n_iter=5)
    with pytest.warns(UserWarning, match="unlike any"):
        is_novel = scgsne.tl.project(cells(adata.obsm["X_pca"][new]), reference, copy=True).obs["gsne_novel"]
    assert is_novel[is_b[new]].mean() > 0.9
    assert is_novel[~is_b[new]].mean() < 0.03


def test_distance_against_all_pairs_and_in_any_company():
    points = clusters(5600, 3)  # so few dimensions that the approximate search misses nothing
    known, new = points[:5000], points[5000:]
    reference = embedded(cells(known), n_iter=20)

    def distance(rows):
        return scgsne.tl.project(cells(new[rows]), reference, copy=True).obs["gsne_distance"].to_numpy()

    tree, count = KDTree(known), 14
    reaches, (lengths, nearest) = tree.query(known, count + 1)[0][:, 1:].mean(axis=1), tree.query(new, count)
    together = distance(slice(None))
    np.testing.assert_allclose(together, lengths.mean(axis=1) / reaches[nearest].mean(axis=1), rtol=1e-4)
    np.testing.assert_array_equal(distance([7, 3]), together[[7, 3]])


def test_a_query_on_another_scale_is_flagged(reference):
    with pytest.warns(UserWarning, match="times as far.*another space"):
        scgsne.tl.project(cells(POINTS[400:] * 10), reference)


def test_a_pca_of_the_querys_own_is_refused_even_without_its_record():
    def own_pca(points):
        return PCA(8).fit_transform(points)

    reference = embedded(cells(own_pca(POINTS[:400])), n_iter=20)
    query = cells(own_pca(POINTS[400:])[2:])
    with untouched(query), pytest.raises(InputError, match="PCA of its own"):
        scgsne.tl.project(query, reference)
    scgsne.tl.project(cells(reference.obsm["X_pca"][::-1]), reference)  # uncorrelated too, but rightly

    query = cells(POINTS[400:, :8])
    query.uns["pca"] = {"variance": np.arange(8.0)}
    with pytest.raises(InputError, match="PCA of its own"):
        scgsne.tl.project(query, reference)


def test_harmony_on_the_query_alone_is_refused():
    reference, query = cells(POINTS[:300]), cells(POINTS[300:, ::-1])
    reference.obsm["X_harmony"], query.uns["pca"] = POINTS[:300] + 0.1, {"variance": np.arange(12.0)}
    scgsne.tl.gsne(reference, use_rep="X_harmony", n_iter=5)
    query.obsm["X_harmony"] = POINTS[300:] + 0.1  # as Symphony would leave it, beside the query's own PCA
    scgsne.tl.project(query, reference)
    query.obsm["X_harmony"] = query.obsm["X_pca"] + 0.1
    with pytest.raises(InputError, match=r"PCA of its own.*Symphony"):
        scgsne.tl.project(query, reference)


def named(points, columns, where):
    if where != "X_pca":
        return ad.AnnData(points, var=pd.DataFrame(index=columns), layers={"log": points})
    adata = cells(points)
    adata.obsm["X_pca"] = pd.DataFrame(points, adata.obs_names, columns)
    return adata


@pytest.mark.parametrize("where", ["X", "layers.log", "X_pca"])
def test_named_columns_are_matched_by_name(where):
    names, new = np.array(list("abcdefghijkl")), POINTS[400:]
    reference = embedded(named(POINTS[:400], names, where), use_rep=where, n_iter=20)

    def placed(points, columns):
        return scgsne.tl.project(named(points, columns, where), reference, copy=True).obsm["X_gsne"]

    shuffled = np.column_stack([new[:, :1] + 50, new[:, ::-1]])
    np.testing.assert_array_equal(placed(shuffled, ["extra", *names[::-1]]), placed(new, names))
    with pytest.raises(InputError, match=r"lacks columns.*'l'"):
        placed(new, [*names[:-1], "z"])


@pytest.mark.parametrize(
    "change",
    [lambda adata: adata[:300], lambda adata: adata[::-1], lambda adata: adata.uns.clear() or adata],
    ids=["subset", "reordered", "no record"],
)
def test_a_reference_that_has_changed_since_its_map_still_serves(reference, query, change):
    placed = scgsne.tl.project(query, change(reference), copy=True).obsm["X_gsne"]
    assert label_accuracy(reference.obsm["X_gsne"], np.arange(400) % 5, placed, np.arange(100) % 5) == 1


def test_an_unfit_reference_is_refused(reference, query):
    shuffled = reference.copy()
    shuffled.obsm["X_pca"] = np.random.default_rng(0).permutation(POINTS[:400])
    reference.uns["gsne"]["format_version"] = 99
    for unfit, message in [(shuffled, "not close on its map"), (reference, "Upgrade")]:
        with untouched(query), pytest.raises(InputError, match=message):
            scgsne.tl.project(query, unfit)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_on_any_map_a_cell_between_two_islands_joins_the_one_with_more_of_its_neighbours(unit):
    line = np.column_stack([np.arange(200.0), np.zeros(200)])
    reference = cells(line)
    reference.obsm["X_umap"] = (line + [0, 500] * (line[:, :1] >= 100)) * unit
    new = np.column_stack([[20.5, 97.5, 101.5], np.zeros(3)])
    query = scgsne.tl.project(cells(new), reference, basis="umap", copy=True)
    np.testing.assert_allclose(query.obsm["X_umap"] / unit, [[20.5, 0], [97, 0], [102, 500]], atol=1.5)
    assert not query.uns["X_umap"]["params"]["on_gsne"]
    alone = scgsne.tl.project(cells(new[1:2]), reference, basis="umap", copy=True)
    np.testing.assert_array_equal(alone.obsm["X_umap"][0], query.obsm["X_umap"][1])


def test_the_querys_own_umap_is_kept(reference, query):
    reference.obsm["X_umap"], query.obsm["X_umap"] = reference.obsm["X_gsne"] + 1, POINTS[400:, :2]
    for _ in range(2):
        with pytest.warns(UserWarning, match="keeps its own.*X_ref_umap"):
            scgsne.tl.project(query, reference, basis="umap")
    np.testing.assert_array_equal(query.obsm["X_umap"], POINTS[400:, :2])
    assert "ref_umap_novel" in query.obs


def test_an_unfit_query_is_refused(reference, query):
    with pytest.raises(InputError, match="has 5 columns"):
        scgsne.tl.project(cells(POINTS[:, :5]), reference)
    with pytest.raises(InputError, match="overwritten"):
        scgsne.tl.project(reference, reference)
    query.uns["notes"] = {"by": "me"}
    for key in ("X_pca", "pca", "notes"):
        with untouched(query), pytest.raises(InputError, match="another `key_added`"):
            scgsne.tl.project(query, reference, key_added=key)
    query.obsm["pca"] = query.obsm.pop("X_pca")
    with pytest.raises(InputError, match=r"X_pca.*which the query lacks"):
        scgsne.tl.project(query, reference)


def test_landmarks_give_a_good_map_that_takes_new_cells():
    points = clusters(1500)
    result = embedded(cells(points), n_landmarks=500)
    embedding, landmarks = result.obsm["X_gsne"], result.uns["gsne"]["model"]["landmarks"]
    np.testing.assert_array_equal(embedding[landmarks], scgsne.GSNE().fit_transform(points[landmarks]))
    assert oracle.correlation(points, embedding) > 0.85
    others = np.setdiff1d(np.arange(1500), landmarks)
    np.testing.assert_array_equal(
        scgsne.tl.project(cells(points[others]), result, copy=True).obsm["X_gsne"], embedding[others]
    )


@pytest.mark.parametrize("name", ["simulated", "stephenson_pbmc"])
def test_held_out_cells_get_their_labels_as_in_a_joint_map(name):
    adata = atlas(name)
    new, labels = np.random.default_rng(1).random(adata.n_obs) < 0.2, adata.obs["label"].to_numpy()
    joint, reference = embedded(adata).obsm["X_gsne"], embedded(adata[~new])
    placed = scgsne.tl.project(adata[new], reference, copy=True).obsm["X_gsne"]
    expected = label_accuracy(joint[~new], labels[~new], joint[new], labels[new])
    assert label_accuracy(reference.obsm["X_gsne"], labels[~new], placed, labels[new]) > expected - 0.03
