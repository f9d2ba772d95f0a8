import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import scgsne
from scgsne import InputError

from ..helpers import atlas, cells, clusters, embedded, real_data, saved_and_read, untouched

KNOWN, NEW = np.split(clusters(500), [400])
TYPES = np.array(["T", "B", "NK", "mono", "DC"])


def labelled(**options):
    """`type` follows the clusters, and `noise` nothing, so that its votes are close."""
    adata = embedded(cells(KNOWN), n_iter=20, **options)
    adata.obs["type"] = pd.Categorical(TYPES[np.arange(400) % 5], [*TYPES, "unused"])
    adata.obs["noise"] = np.random.default_rng(0).integers(3, size=400)
    adata.uns["type_colors"] = ["red", "green", "blue", "cyan", "black", "grey"]
    return adata


@pytest.fixture
def reference():
    return labelled()


def weights(lengths):
    return np.exp(-2 * (lengths / lengths[:, -1:]) ** 2)


def weighted_vote(points, labels):
    classifier = KNeighborsClassifier(15, weights=weights).fit(points, labels)
    return classifier.predict(NEW), classifier.predict_proba(NEW).max(axis=1)


@pytest.mark.parametrize("n_landmarks", [None, 150])
@pytest.mark.parametrize("array", [np.asarray, lambda points: da.from_array(points, (30, 5))], ids=["numpy", "dask"])
def test_labels_are_a_weighted_vote(array, n_landmarks):
    reference, query = labelled(n_landmarks=n_landmarks), cells(array(NEW))
    with untouched(reference):
        scgsne.tl.project(query, reference, obs=["type", "noise"])
    rows = reference.uns["gsne"]["model"].get("landmarks", slice(None))
    labels, shares = weighted_vote(KNOWN[rows], reference.obs["noise"].to_numpy()[rows])
    np.testing.assert_array_equal(query.obs["noise"], labels)
    np.testing.assert_allclose(query.obsm["noise_shares"].max(axis=1), shares, rtol=1e-4)
    assert query.obs["noise_confidence"].mean() == pytest.approx(1 / 3, abs=0.1)  # whatever the shares say
    np.testing.assert_array_equal(query.obs["type"], TYPES[np.arange(100) % 5])


def test_the_order_of_rows_changes_no_label(reference):
    order = np.random.default_rng(0).permutation(400)
    shuffled = embedded(cells(KNOWN[order]), n_iter=20)
    shuffled.obs["noise"] = reference.obs["noise"].to_numpy()[order]
    first = scgsne.tl.project(cells(NEW), reference, obs="noise", copy=True).obs["noise"]
    second = scgsne.tl.project(cells(NEW[::-1]), shuffled, obs="noise", copy=True).obs["noise"]
    np.testing.assert_array_equal(first, second[::-1])


def test_unlabelled_cells_lower_the_confidence(reference):
    rows = np.arange(400)
    reference.obs.loc[(rows % 5 == 0) | (rows % 10 == 1), "type"] = np.nan
    found = scgsne.tl.project(cells(NEW), reference, obs="type", copy=True).obs
    assert found["type"][::5].isna().all()
    assert (found["type"][1::5] == "B").all()
    confidence = found["type_confidence"].to_numpy().reshape(-1, 5).mean(axis=0)
    np.testing.assert_allclose(confidence[:3], [0, 0.5, 1], atol=0.1)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_only_an_earlier_transfer_is_replaced_and_never_in_silence(reference, tmp_path, kind):
    query = cells(NEW)
    query.obs["type"] = "mine"
    with untouched(query), pytest.raises(InputError, match=r"already has `obs\['type'\]`"):
        scgsne.tl.project(query, reference, obs="type")
    scgsne.tl.project(query, reference, obs={"type": "guess"})
    assert (query.obs["type"] == "mine").all()
    assert query.obs["guess"].dtype == reference.obs["type"].dtype
    assert list(query.uns["guess_colors"]) == [to_hex(color) for color in reference.uns["type_colors"]]

    query = saved_and_read(query, tmp_path, kind)
    scgsne.tl.project(query, reference, obs={"type": "guess"})
    query.obs.loc[query.obs_names[:2], "guess"] = "DC"
    with pytest.warns(UserWarning, match="changes for 2 cells"):
        scgsne.tl.project(query, reference, obs={"type": "guess"})


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ("kind", "'kind' is not in `reference.obs`"),
        ("blank", "empty"),
        (3, "must be a column's name"),
        ({"type": "a", "noise": "a"}, "twice"),
        ({"type": "a", "noise": "a_confidence"}, "twice"),
        ({"type": "gsne_distance"}, "twice"),
        ({"type": "own"}, "own_confidence"),
    ],
)
def test_unfit_columns_are_refused(reference, obs, message):
    query = cells(NEW)
    reference.obs["blank"], query.obs["own_confidence"] = None, 1
    with untouched(query), pytest.raises(InputError, match=message):
        scgsne.tl.project(query, reference, obs=obs)


@pytest.mark.parametrize("name", ["simulated", "stephenson_pbmc"])
def test_held_out_donors_are_labelled_as_well_as_by_scikit_learn(name):
    adata = atlas(name)
    new, points, labels = adata.obs["batch"].cat.codes % 4 == 0, adata.obsm["X_pca"], adata.obs["label"].to_numpy()
    reference = embedded(adata[~new], n_iter=20)  # the vote does not look at the map
    found = scgsne.tl.project(cells(points[new]), reference, obs="label", label_novel=True, copy=True).obs
    right, confidence = found["label"].to_numpy() == labels[new], found["label_confidence"]
    peer = KNeighborsClassifier(15).fit(points[~new], labels[~new]).score(points[new], labels[new])
    assert right.mean() >= peer - 0.005
    for low, high in [(0, 0.7), (0.7, 0.9), (0.9, 1)]:
        some = (low < confidence) & (confidence <= high)
        assert right[some].mean() == pytest.approx(confidence[some].mean(), abs=0.06)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_every_share_is_stored_and_is_no_map(reference, tmp_path, kind):
    reference.obs["noise"] = np.array(["a/b", "a|b", "_index"])[reference.obs["noise"]]
    query = scgsne.tl.project(cells(NEW), reference, obs="noise", n_neighbors=7, copy=True)
    query = saved_and_read(query, tmp_path, kind)
    expected = KNeighborsClassifier(7, weights=weights).fit(KNOWN, reference.obs["noise"]).predict_proba(NEW)
    np.testing.assert_allclose(query.obsm["noise_shares"], expected, atol=1e-4)
    assert list(query.obsm["noise_shares"]) == ["(_index)", "a|b", "a|b-1"]
    scgsne.tl.compare_topology(query, n_samples=1, sample_size=10)
    assert list(query.uns["topology"]["maps"]) == ["gsne", "shuffled", "random"]


def test_a_fine_annotation_is_labelled_as_well_as_by_a_plain_vote():
    adata = real_data("hao_pbmc")
    new, points, labels = np.arange(adata.n_obs) % 2 == 0, adata.obsm["X_pca"], adata.obs["label_fine"].to_numpy()
    adata.obsm["X_map"] = points[:, :2]
    found = scgsne.tl.project(
        cells(points[new]), adata[~new], obs="label_fine", basis="map", label_novel=True, copy=True
    )
    plain = KNeighborsClassifier(15, weights="distance").fit(points[~new], labels[~new]).predict(points[new])
    ours, theirs = (pd.Series(each == labels[new]) for each in (found.obs["label_fine"].to_numpy(), plain))
    assert ours.mean() > theirs.mean() - 0.005
    assert ours.groupby(labels[new]).mean().mean() > theirs.groupby(labels[new]).mean().mean() - 0.005


def test_a_measurement_is_the_weighted_mean_of_the_voters_that_have_one(reference):
    reference.obs["time"] = np.where(np.arange(400) % 5 == 0, np.nan, KNOWN[:, 0])
    reference.obs["gaps"] = np.where(np.arange(400) % 2 == 0, np.nan, 7.0)
    query = cells(NEW)
    for _ in range(2):
        scgsne.tl.project(query, reference, obs=["time", "gaps"], label_novel=True)
    expected = KNeighborsRegressor(15, weights=weights).fit(KNOWN, KNOWN[:, 0]).predict(NEW)
    np.testing.assert_allclose(query.obs["time"], np.where(np.arange(100) % 5 == 0, np.nan, expected), atol=1e-3)
    np.testing.assert_allclose(query.obs["gaps"], 7)
