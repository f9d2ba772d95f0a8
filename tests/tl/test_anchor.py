import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import scgsne
from scgsne import InputError
from scgsne import _regimes as regimes

from .. import oracle
from ..helpers import cells, clusters, embedded, map_of, saved_and_read, untouched

POINTS = clusters(600)
IS_OLD = (np.arange(600) < 350) & (np.arange(600) % 5 != 4)


def study(points=POINTS):
    return ad.AnnData(obs=pd.DataFrame(index=[f"cell{i}" for i in range(len(points))]), obsm={"X_pca": points})


def table(adata, positions=None):
    return pd.DataFrame(adata.obsm["X_gsne"] if positions is None else positions, adata.obs_names)


def drift(before, after):
    return np.linalg.norm(after - before, axis=1) / np.asarray(before).var(axis=0).sum() ** 0.5


@pytest.fixture(scope="module")
def old():
    return embedded(study()[IS_OLD])


@pytest.fixture(scope="module")
def grown(old):
    with untouched(old):
        return embedded(study(), anchor=old)


def test_old_cells_stay_and_a_new_type_gets_its_own_place(old, grown):
    embedding, fresh = grown.obsm["X_gsne"], map_of(study())
    moved = drift(old.obsm["X_gsne"], embedding[IS_OLD])
    np.testing.assert_array_less(np.quantile(moved, [0.5, 0.9]), [0.05, 0.12])
    assert oracle.recall(POINTS, embedding).mean() > 0.96 * oracle.recall(POINTS, fresh).mean()
    assert (KDTree(embedding).query(embedding[4::5], 10)[1] % 5 == 4).all()
    np.testing.assert_allclose(grown.obs["gsne_moved"][IS_OLD], moved, atol=1e-5)
    assert grown.obs["gsne_moved"][~IS_OLD].isna().all()
    expected = {"n_held": 280, "n_new": 320, "median_moved": np.median(moved)}
    assert {key: grown.uns["gsne"]["anchor"][key] for key in expected} == pytest.approx(expected, rel=1e-3)


def test_every_form_of_an_anchor_gives_the_same_bits(old, grown):
    joined = ad.concat([old, study()[~IS_OLD]], join="outer")[study().obs_names].copy()
    for adata, anchor in ((study(), table(old)[::-1]), (study(), old[::-1]), (joined, "gsne")):
        np.testing.assert_array_equal(map_of(adata, anchor=anchor, n_jobs=1), grown.obsm["X_gsne"])


def test_cells_in_another_order_on_other_axes_with_some_gone(old):
    rng = np.random.default_rng(0)
    adata = study(POINTS @ np.linalg.qr(rng.normal(size=(12, 12)))[0])[rng.permutation(600)[:500]]
    result = embedded(adata, anchor=old)
    shared = old.obs_names.intersection(result.obs_names)
    assert np.median(drift(table(old).loc[shared], table(result).loc[shared])) < 0.05


@pytest.mark.parametrize(("unit", "shift"), [(0.01, 3), (1e3, -1e4)])
def test_a_map_in_any_frame_is_an_ordinary_map(old, grown, tmp_path, unit, shift):
    result = saved_and_read(embedded(study(), anchor=table(old) * unit + shift), tmp_path, "h5ad")
    assert np.median(drift(grown.obsm["X_gsne"] * unit + shift, result.obsm["X_gsne"])) < 0.02
    query = cells(clusters(700)[600:])
    usual, placed = (scgsne.tl.project(query, reference, copy=True).obsm["X_gsne"] for reference in (grown, result))
    assert np.median(drift(usual * unit + shift, placed)) < 0.02
    np.testing.assert_array_equal(scgsne.tl.project(study(), result, copy=True).obsm["X_gsne"], result.obsm["X_gsne"])
    scgsne.tl.check_map(result)
    assert embedded(result, anchor=result).obs["gsne_moved"].median() < 0.02
    assert "gsne_moved" not in embedded(result, n_iter=5).obs


def test_a_cell_that_the_data_now_place_across_the_map_leaves(old):
    points = POINTS.copy()
    points[0] = POINTS[3] + 0.1  # 1.35 radii away. Within one radius, the anchor wins
    embedding = map_of(study(points), anchor=old)
    assert (KDTree(embedding).query(embedding[0], 6)[1][1:] % 5 == 3).all()


def test_a_population_that_moves_is_named(old):
    adata = study(POINTS.copy())
    adata.obs["lane"], adata.obs["type"] = list("ab" * 300), [f"type {i % 5}" for i in range(600)]
    anchor = table(old)
    is_moved = adata.obs["type"][IS_OLD] == "type 1"
    anchor[is_moved] += 3 * (anchor.mean() - anchor[is_moved].mean())  # to the far side
    with pytest.warns(UserWarning, match=r"old cells, mostly 'type 1' in `obs\['type'\]`, have left"):
        scgsne.tl.gsne(adata, anchor=anchor, anchor_weight=0.01)


def test_new_types_keep_their_long_distances():
    first = embedded(study()[::5])
    held, free = (oracle.correlation(POINTS, map_of(study(), anchor=anchor)) for anchor in (first, None))
    assert held > free - 0.05


def test_old_cells_that_are_no_landmarks_stay_too(old):
    assert embedded(study(), anchor=old, n_landmarks=150).uns["gsne"]["anchor"]["moved_90th_percentile"] < 0.1


def test_the_weight_sets_how_firmly(old):
    medians = [embedded(study(), anchor=old, anchor_weight=w).obs["gsne_moved"].median() for w in (0, 0.1, 1, 1000)]
    assert medians == sorted(medians, reverse=True)


def test_at_weight_zero_a_free_map_is_only_turned_or_mirrored():
    free = embedded(study())
    mirrored = free.obsm["X_gsne"] @ np.array([[0.6, 0.8], [0.8, -0.6]])
    result = embedded(study(), anchor=table(free, 0.1 * mirrored + 5), anchor_weight=0)
    np.testing.assert_allclose(result.obsm["X_gsne"], mirrored, atol=1e-3)
    np.testing.assert_allclose(pdist(result.obsm["X_gsne"]), pdist(free.obsm["X_gsne"]), atol=1e-3)
    assert result.obs["gsne_moved"].max() < 1e-4


def test_on_a_sketch_and_in_blocks_any_thread_count_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr(regimes, "SKETCHED_CELLS", 5000)
    monkeypatch.setattr(regimes, "REORDERED_CELLS", 5000)
    adata = study(clusters(17_000))
    anchor = table(adata, adata.obsm["X_pca"][:, :2])[::2]
    first, second = (embedded(adata, anchor=anchor, n_iter=160, n_jobs=n_jobs) for n_jobs in (1, 2))
    np.testing.assert_array_equal(first.obsm["X_gsne"], second.obsm["X_gsne"])
    assert first.obs["gsne_moved"].median() < 0.1


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda t: pd.concat([t, t[:1]]), {}, "anchor repeats 'cell0'"),
        (lambda t: t.rename(index=str.upper), {}, "shares no cell name"),
        (lambda t: t.set_axis(np.random.default_rng(0).permutation(t.index)), {}, "Barcodes recur"),
        (lambda t: t.set_axis(np.random.default_rng(0).permutation(t.index))[:25], {}, "Barcodes recur"),
        (lambda t: t[:5], {}, "at least 10"),
        (lambda t: 0 * t, {}, "one point"),
        (lambda t: t.assign(z=1.0), {}, "n_components=3"),
        (lambda t: t.assign(a=1, b=2), {}, "2 or 3 coordinates"),
        (lambda t: t[[0]].assign(name="text"), {}, "real numbers"),
        (lambda t: t.mask(t > 0), {}, "NaN"),
        (lambda t: t.to_numpy(), {}, "not ndarray"),
        (lambda t: study(), {}, "no g-SNE map"),
        (lambda t: "umap", {}, "'umap' is not in"),
        (lambda t: t, {"init_pos": "random"}, "init_pos"),
        (lambda t: t, {"anchor_weight": -1}, "anchor_weight"),
    ],
)
def test_an_unfit_anchor_is_refused(old, make, options, message):
    with untouched(adata := study()), pytest.raises(InputError, match=message):
        scgsne.tl.gsne(adata, anchor=make(table(old)), **options)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_repeated_names_in_the_data_are_refused(old):
    with pytest.raises(InputError, match="AnnData repeats"):
        scgsne.tl.gsne(ad.concat([study(), study()]), anchor=old)
