import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import scgsne
from scgsne import InputError

from ..helpers import cells, real_data, saved_and_read, untouched

# "a" borders on "b". "twins" is one label for two populations.
CENTRES = [("a", 0, 0), ("b", 3, 0), ("$c_$", 16, 2), ("d", 2, 17), ("twins", 18, 18), ("twins", -12, 9)]


def sound(seed=0, n_dimensions=2, size=200):
    """Clusters in a plane, lifted into 20 noisy dimensions. The plane is a true map."""
    rng = np.random.default_rng(seed)
    flat = np.repeat([centre[1:] for centre in CENTRES], size, axis=0) + rng.normal(size=(6 * size, 2))
    adata = cells(np.pad(flat, ((0, 0), (0, 18))) + rng.normal(0, 0.2, (len(flat), 20)))
    adata.obs["type"] = np.repeat([centre[0] for centre in CENTRES], size)
    adata.obsm["X_map"] = flat @ np.linalg.qr(rng.normal(size=(n_dimensions, 2)))[0].T * 7
    return adata


def check(adata, **options):
    scgsne.tl.check_map(adata, "map", **({"groupby": "type"} | options))
    return adata.uns["map_check"]


def faults(record):
    pairs, groups = record["pairs"], record["groups"]
    found = {("torn", name) for name in groups.index[groups["torn"]]}
    for kind in ("false_contact", "false_gap"):
        found |= {(kind, *names) for names in pairs.loc[pairs[kind], ["first", "second"]].to_numpy()}
    return found


def move(adata, chosen, beside, away_from):
    """Put cells where the group `beside` would be if it were this much further from another."""
    embedding = adata.obsm["X_map"]
    centres = pd.DataFrame(embedding).groupby(adata.obs["type"].to_numpy(), observed=True).mean()
    target = centres.loc[beside] + (centres.loc[beside] - centres.loc[away_from])
    embedding[chosen] += target.to_numpy() - embedding[chosen].mean(axis=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(params=[(0, 2), (1, 2), (2, 3)], ids=["2-D", "2-D again", "3-D"])
def planted(request):
    return sound(*request.param)


def test_a_sound_map_has_no_finding(planted):
    record = check(planted)
    assert faults(record) == set()
    assert record["groups"]["n_pieces"].to_dict() == {"$c_$": 1, "a": 1, "b": 1, "d": 1, "twins": 2}
    assert record["pairs"]["distortion"].abs().max() < 0.05
    assert record["findings"][0].startswith("No group is torn")
    assert faults(check(planted, groupby=None)) == set()


def test_a_cluster_cut_in_two(planted, log):
    move(planted, (planted.obs["type"] == "d").to_numpy() & (planted.obsm["X_pca"][:, 0] > 2), "d", "a")
    assert faults(record := check(planted)) == {("torn", "d")}
    assert record["groups"].loc["d", "n_pieces"] == 2
    assert "'d' is drawn in 2 pieces" in log.getvalue()
    assert faults(check(planted, groupby=None))


def test_a_cluster_laid_on_a_distant_one(planted):
    move(planted, (planted.obs["type"] == "d").to_numpy(), "$c_$", "$c_$")
    assert faults(check(planted)) == {("false_contact", "$c_$", "d")}


def test_a_cluster_moved_across_the_map(planted):
    move(planted, (planted.obs["type"] == "b").to_numpy(), "d", "a")
    assert faults(record := check(planted)) == {("false_gap", "a", "b")}
    assert record["groups"]["global"].idxmin() == "b"
    assert record["pairs"].set_index(["first", "second"])["distortion"].idxmax() == ("a", "b")


def test_scattered_cells(planted):
    rng, embedding = np.random.default_rng(0), planted.obsm["X_map"]
    scattered = rng.random(planted.n_obs) < 0.03
    embedding[scattered] = rng.uniform(embedding.min(axis=0), embedding.max(axis=0), embedding[scattered].shape)
    assert faults(check(planted)) == set()
    assert roc_auc_score(scattered, -planted.obs["map_local"]) > 0.98


@pytest.mark.parametrize(("name", "b", "other"), [("pbmc3k", "B", "NK"), ("bundled", "CD19+ B", "Dendritic")])
def test_faults_in_a_real_map(pbmc, name, b, other):
    adata = cells(pbmc.obsm["X_pca"]) if name == "bundled" else real_data(name)
    adata.obs["type"] = pbmc.obs["bulk_labels"].array if name == "bundled" else adata.obs["label"]
    scgsne.tl.gsne(adata)
    adata.obsm["X_map"] = adata.obsm["X_gsne"].copy()
    assert faults(check(adata)) == set()
    is_b = (adata.obs["type"] == b).to_numpy()
    move(adata, is_b & (adata.obsm["X_map"][:, 0] > np.median(adata.obsm["X_map"][is_b, 0])), b, other)
    assert faults(check(adata)) == {("torn", b)}


def test_numbers_match_their_definitions():
    adata = sound(size=30)
    adata.obsm["X_map"] = embedding = adata.obsm["X_map"] + np.random.default_rng(0).normal(0, 20, (180, 2))
    record, data = check(adata), adata.obsm["X_pca"]
    in_data, on_map = cdist(data, data), cdist(embedding, embedding)
    expected = [spearmanr(*rows).statistic for rows in zip(in_data, on_map, strict=True)]
    np.testing.assert_allclose(adata.obs["map_global"], expected, atol=1e-6)
    radii = np.sqrt(np.median(np.take_along_axis(on_map, in_data.argsort(axis=1)[:, 1:15], axis=1) ** 2, axis=1))
    by_area = 180 * (radii / np.median(pdist(embedding))) ** 2
    nearer = np.maximum((on_map <= radii[:, None]).sum(axis=1), by_area).clip(9, 90)
    np.testing.assert_allclose(adata.obs["map_local"], np.log(90 / nearer) / np.log(10), atol=1e-6)

    means = [pdist(pd.DataFrame(side).groupby(adata.obs["type"].to_numpy()).mean()) for side in (data, embedding)]
    np.testing.assert_allclose(record["pairs"][["data_distance", "map_distance"]].T, means)
    np.testing.assert_allclose(
        record["pairs"]["distortion"], np.log2((ratios := means[1] / means[0]) / np.median(ratios))
    )
    np.testing.assert_allclose(record["groups"]["local"], adata.obs.groupby("type")["map_local"].mean(), atol=1e-6)


def test_neither_threads_nor_the_order_of_rows_matter():
    adata = sound()
    move(adata, (adata.obs["type"] == "b").to_numpy(), "d", "a")
    one, two = check(adata, n_jobs=1), check(adata, n_jobs=2)
    pd.testing.assert_frame_equal(one["groups"], two["groups"], check_exact=True)
    shuffled = check(adata[np.random.default_rng(0).permutation(adata.n_obs)].copy())
    pd.testing.assert_frame_equal(one["pairs"], shuffled["pairs"])
    pd.testing.assert_frame_equal(one["groups"], shuffled["groups"], atol=0.15)


def test_mask_key_added_and_copy():
    adata = sound()
    mask = (adata.obs["type"] != "twins").to_numpy()
    with untouched(adata):
        result = scgsne.tl.check_map(adata, "X_map", mask_obs=mask, key_added="mine", copy=True)
    np.testing.assert_array_equal(result.obs["mine_local"].notna(), mask)
    np.testing.assert_array_equal(result.uns["mine"]["clusters"].notna(), mask)
    pd.testing.assert_frame_equal(result.uns["mine"]["groups"], check(adata[mask].copy(), groupby=None)["groups"])
    assert len(scgsne.pl.check_map(result, key="mine", show=False)[0].collections[0].get_offsets()) == mask.sum()


@pytest.mark.parametrize(
    ("labels", "sizes"),
    [
        (["all"] * 1200, [1200]),
        (np.arange(1200) % 1000, [2] * 200 + [1] * 800),
        ([None, "x", np.nan, "y"] * 300, [300, 300]),
        (pd.Categorical([1, "1"] * 600, [1, "1", "unused"]), [1200]),
    ],
    ids=["one", "a thousand", "missing", "alike"],
)
def test_odd_groups(labels, sizes):
    adata = sound()
    adata.obs["type"] = labels
    record = check(adata)
    assert record["groups"]["n_cells"].tolist() == sizes
    assert len(record["pairs"]) == len(sizes) * (len(sizes) - 1) / 2
    assert adata.obs["map_local"].notna().all()
    scgsne.pl.check_map(adata, "map", show=False)


def test_a_map_that_is_one_point():
    adata = sound()
    adata.obsm["X_map"] *= 0
    assert check(adata)["groups"][["local", "global"]].eq(0).all(axis=None)


@pytest.mark.parametrize(
    ("kind", "groupby", "n_dimensions"), [("h5ad", "type", 2), ("zarr", "type", 3), ("h5ad", None, 2)]
)
def test_a_saved_check_draws_its_findings(tmp_path, kind, groupby, n_dimensions):
    adata = sound(n_dimensions=n_dimensions)
    move(adata, (adata.obs["type"] == "b").to_numpy(), "d", "a")
    before = check(adata, groupby=groupby)
    loaded = saved_and_read(adata, tmp_path, kind)
    for table in ("groups", "pairs"):
        assert loaded.uns["map_check"][table].to_dict() == before[table].to_dict()
    figure = scgsne.pl.check_map(loaded, "map", show=False)[0].figure
    figure.canvas.draw()  # fails if `$c_$` is read as mathematics
    drawn = "\n".join(text.get_text() for text in figure.findobj(Text))
    assert all(text in drawn for text in (["$c_$", "1  a – b", "false gap"] if groupby else ["0"]))


def test_the_plot_refuses_what_has_changed():
    adata = sound(size=30)
    with pytest.raises(InputError, match=r"scgsne\.tl\.check_map"):
        scgsne.pl.check_map(adata, "map")
    check(adata)
    with pytest.raises(InputError, match="180 cells and there are 100"):
        scgsne.pl.check_map(adata[:100], "map")
    adata.obsm["X_map"] *= -1
    with pytest.raises(InputError, match=r"X_map.*has changed"):
        scgsne.pl.check_map(adata, "map")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": "absent"}, "'absent' is not in.*'type'"),
        ({"groupby": ["type"]}, "is not in"),
        ({"groupby": "blank"}, "0 different values"),
        ({"groupby": "depth"}, "2,400 different values"),
        ({"basis": "gsne"}, "'gsne' is not in"),
        ({"basis": "wide"}, "a map has 2 or 3"),
        ({"key_added": "notes"}, "overwritten"),
        ({"mask_obs": np.arange(2400) < 3}, "Too few"),
    ],
)
def test_refusals(options, message):
    adata = sound(size=400)
    adata.obs = adata.obs.assign(blank=np.nan, depth=np.arange(2400) / 7)
    adata.obsm["wide"], adata.uns["notes"] = adata.obsm["X_pca"], "mine"
    with untouched(adata), pytest.raises(InputError, match=message):
        scgsne.tl.check_map(adata, **({"basis": "map"} | options))
