import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from scipy.spatial.distance import cdist, pdist
from scipy.stats import ortho_group, spearmanr
from sklearn.metrics import roc_auc_score

import scgsne
from scgsne import InputError
from scgsne._evaluation.picture import is_buried

from ..helpers import cells, real_data, saved_and_read, untouched, with_graph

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
    assert faults(record := check(planted)) == {("false_contact", "$c_$", "d")}
    assert record["among_strangers"] == pytest.approx(2 / 6, abs=0.05)


def test_three_clusters_on_one_spot_all_touch_falsely():
    adata = sound()
    for rows in (np.r_[600:800], np.r_[800:1000]):
        move(adata, rows, "$c_$", "$c_$")
    pairs = [("$c_$", "d"), ("$c_$", "twins"), ("d", "twins")]
    assert faults(check(adata)) == {("false_contact", *pair) for pair in pairs}


def test_many_cells_are_checked_by_their_stored_graph_or_a_draft(monkeypatch):
    monkeypatch.setattr("scgsne._evaluation.survey._FEW_CELLS", 1000)
    adata = sound()
    move(adata, (adata.obs["type"] == "d").to_numpy(), "$c_$", "$c_$")
    drafted = check(adata)
    monkeypatch.setattr("scgsne._evaluation.survey.nearest_cells", None)
    stored = check(with_graph(adata, adata.obsm["X_pca"], use_rep="X_pca"))
    assert faults(drafted) == faults(stored) == {("false_contact", "$c_$", "d")}


def test_a_cluster_moved_across_the_map(planted):
    move(planted, (planted.obs["type"] == "b").to_numpy(), "d", "a")
    assert faults(record := check(planted)) == {("false_gap", "a", "b")}
    assert record["groups"]["global"].idxmin() == "b"
    assert record["pairs"].set_index(["first", "second"])["distortion"].idxmax() == ("a", "b")


def false_rows(record, table):
    return record[table].query("verdict == 'false'")


def test_the_tables_of_a_sound_map(planted):
    planted.obs["donor"] = np.where(planted.obs["type"] == "d", "only", np.resize(["x", "y", "z"], 1200))
    islands = (record := check(planted, sample_key="donor"))["islands"].set_index("groups")
    assert set(islands["verdict"]) == {"real"}
    assert false_rows(record, "bridges").empty
    assert record["among_strangers"] == 0
    assert islands.loc["d", ["n_samples", "one_sample", "edges"]].tolist() == [1, "only", 0]
    assert islands.loc["$c_$", ["n_samples", "one_sample"]].tolist() == [3, ""]
    assert "comes almost wholly from the sample 'only'" in record["findings"][1]
    assert planted.obs["map_island"].value_counts().to_dict() == record["islands"]["n_cells"].to_dict()
    touches = record["pairs"].set_index(["first", "second"])[["touch_in_data", "touch_on_map"]]
    assert touches.loc[("a", "b")].all()
    assert not touches.drop(("a", "b")).any(axis=None)


@pytest.mark.parametrize("groupby", ["type", None])
def test_a_small_island_cut_from_a_cluster(planted, groupby):
    cut = np.argsort(np.linalg.norm(planted.obsm["X_pca"][:, :2] - [2, 17], axis=1))[:25]
    move(planted, cut, "d", "a")
    (island,) = false_rows(record := check(planted, groupby=groupby), "islands").itertuples()
    assert set(np.flatnonzero(planted.obs["map_island"] == island.Index)) == set(cut)
    assert island.joined_to == planted.obs["map_island"][600:800].mode()[0]
    assert record["groups"]["torn"].any()


def test_one_cell_in_a_gap_does_not_hide_a_false_island():
    rng = np.random.default_rng(0)
    flat = np.vstack([rng.uniform(-3, 3, (180, 2)), rng.normal([45, 0], 2, (200, 2))])
    adata = cells(np.pad(flat, ((0, 0), (0, 8))) + rng.normal(0, 0.05, (380, 10)))
    flat[:180, 0] -= 3.2 * (flat[:180, 0] < 0)
    flat[0] = -1.6, 0
    adata.obsm["X_map"] = flat
    assert sorted(false_rows(check(adata, groupby=None), "islands")["n_cells"] > 70) == [True, True]


def test_a_torn_line_is_false_but_a_far_tail_is_not():
    rng = np.random.default_rng(0)
    line = rng.uniform(0, 60, 1500)
    for along, verdicts in [(line, {"false", "real"}), (np.where(np.arange(1500) < 300, line, 0), {"unclear", "real"})]:
        adata = cells(points := np.pad(along[:, None], ((0, 0), (0, 9))) + rng.normal(size=(1500, 10)))
        adata.obsm["X_map"] = points[:, :2] + (points[:, :1] > 15) * [10, 0]
        assert set(check(adata, groupby=None)["islands"]["verdict"]) == verdicts


def string(adata, cells, start, end):
    """Draw cells as a trail between the places of two others."""
    embedding = adata.obsm["X_map"]
    jitter = np.random.default_rng(0).normal(0, 0.003 * np.ptp(embedding), (len(cells), embedding.shape[1]))
    embedding[cells] = np.linspace(embedding[start], embedding[end], len(cells)) + jitter


@pytest.mark.parametrize(
    "trail", [np.r_[487:500, 800:812], np.r_[440:500, 800:860], np.r_[460:500]], ids=["thin", "thick", "of one side"]
)
def test_a_false_bridge(planted, trail):
    string(planted, trail, 400, 999)
    # The trail is in no order, so it may also join far sides of its own cluster.
    (bridge,) = false_rows(record := check(planted), "bridges").query("first != second").itertuples()
    assert ({bridge.first, bridge.second}, bridge.edges) == ({"$c_$", "twins"}, 0)
    assert faults(record) == {("false_contact", "$c_$", "twins")}
    assert record["pairs"].query("false_contact")["bridge"].tolist() == [bridge.Index]
    assert np.isin(record["bridge_cells"][bridge.Index], trail).sum() >= 2
    assert check(planted, groupby=None)["bridges"]["verdict"].equals(record["bridges"]["verdict"])


@pytest.mark.parametrize("n_dimensions", [2, 3])
def test_only_cells_inside_a_crowd_are_buried(n_dimensions):
    points = np.random.default_rng(0).uniform(-1, 1, (20_000, n_dimensions))
    inside, at_the_rim = (
        np.argsort(np.linalg.norm(points - spot, axis=1))[:20] for spot in (0, np.eye(n_dimensions)[0])
    )
    assert is_buried(points, inside, 0.1)
    assert not is_buried(points, at_the_rim, 0.1)


def test_one_doublet_does_not_make_a_bridge_real():
    adata = sound()
    adata.obsm["X_pca"][499] = (adata.obsm["X_pca"][400] + adata.obsm["X_pca"][999]) / 2
    string(adata, np.r_[470:500, 800:830], 400, 999)
    assert faults(check(adata)) == {("false_contact", "$c_$", "twins")}


def test_a_bridge_that_the_data_have_is_real():
    adata, rows = sound(), np.r_[440:500, 800:860]
    string(adata, rows, 400, 999)
    adata.obsm["X_pca"][rows] = np.linspace(*adata.obsm["X_pca"][[400, 999]], 120)
    adata.obsm["X_pca"][rows] += np.random.default_rng(0).normal(0, 0.2, (120, 20))
    record = check(adata)
    on_trail = [name for name, cells in record["bridge_cells"].items() if np.isin(cells, rows).any()]
    assert set(record["bridges"].loc[on_trail, "verdict"]) == {"real"}


def test_a_seam_is_found_although_its_sides_are_joined_elsewhere():
    rng = np.random.default_rng(0)
    along, across = np.sort(rng.random(1500)), rng.uniform(0, 0.03, 1500)
    adata = cells(np.pad(np.column_stack([along, across]), ((0, 0), (0, 8))) + rng.normal(0, 0.002, (1500, 10)))
    adata.obsm["X_map"] = (1 + 6 * across[:, None]) * np.sin(2 * np.pi * along[:, None] + np.array([0, np.pi / 2]))
    (name,) = false_rows(record := check(adata, groupby=None), "bridges").index
    ends = along[record["bridge_cells"][name]]
    assert (np.abs(ends - 0.5) > 0.45).all()
    assert len(set(zip(ends > 0.5, record["bridge_sides"][name], strict=True))) == 2


@pytest.mark.parametrize("n_from_one_side", [15, 30])
def test_a_string_across_a_noisy_cycle_is_not_lost_among_its_folds(n_from_one_side):
    rng = np.random.default_rng(0)
    phase, points = np.sort(rng.uniform(0, 2 * np.pi, 6000)), rng.normal(0, 0.15, (6000, 10))
    points[:, :2] += np.column_stack([np.cos(phase), np.sin(phase)])
    radius = 1 + 0.3 * np.tanh(np.hypot(*points[:, :2].T) - 1 + rng.normal(0, 0.5, 6000))
    angle = np.arctan2(points[:, 1], points[:, 0]) + rng.normal(0, 0.05, 6000)
    adata = cells(points)
    adata.obsm["X_map"] = ring = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    assert false_rows(check(adata, groupby=None), "bridges").empty

    right, left = (np.argsort(np.linalg.norm(ring - [x, 0], axis=1)) for x in (0.8, -0.8))
    trail = np.r_[right[:n_from_one_side], left[: 30 - n_from_one_side]]
    adata.obsm["X_map"][trail] = np.linspace([0.85, 0], [-0.85, 0], 30) + rng.normal(0, 0.012, (30, 2))
    record = check(adata, groupby=None)
    assert any(np.isin(record["bridge_cells"][name], trail).any() for name in false_rows(record, "bridges").index)


def flat_mixture(rng):
    """Clouds, heavy tails, rings, lines, lattices and copies, of very different sizes and densities."""
    parts, labels, most = [], [], rng.choice([12, 60, 400])
    for number in range(rng.integers(2, 7)):
        cloud = rng.normal(size=(size := rng.integers(4, most), 2))
        shapes = [
            cloud,
            rng.standard_cauchy((size, 2)),
            cloud / np.linalg.norm(cloud, axis=1, keepdims=True),
            cloud * [1, 0],
            rng.integers(0, rng.integers(2, 9), (size, 2)),
            np.repeat(cloud, rng.integers(2, 30), axis=0)[:size],
        ]
        shape = shapes[rng.integers(len(shapes))]
        halves = shape[:, 0] > np.median(shape[:, 0])
        labels.append(2 * number + (halves if rng.random() < 0.7 else rng.permutation(halves)))
        parts.append(shape * 10 ** rng.uniform(-2, 1.3) + rng.normal(size=2) * 10 ** rng.uniform(-1, 2))
    return np.vstack(parts), np.concatenate(labels)


@pytest.mark.parametrize("seed", range(24))
def test_flat_data_turned_mirrored_or_scaled_draw_no_finding(seed):
    flat, labels = flat_mixture(rng := np.random.default_rng(seed))
    kind, turn = (np.float32, np.float64)[seed % 2], ortho_group.rvs(2 + (seed % 3 == 0), random_state=seed)[:2]
    adata = cells((flat @ ortho_group.rvs(10, random_state=0)[:2] if seed % 4 == 0 else flat).astype(kind))
    adata.obsm["X_map"] = ((flat + rng.normal(size=2)) @ turn * 10 ** rng.uniform(-4, 4)).astype(kind)
    adata.obs["type"] = labels
    for groupby in ("type", None):
        (sentence,) = check(adata, groupby=groupby)["findings"]
        assert sentence.startswith("No group is torn")


def test_rings_around_one_centre_are_not_misplaced():
    phase = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    adata = cells(np.vstack([radius * np.column_stack([np.cos(phase), np.sin(phase)]) for radius in range(1, 6)]))
    adata.obs["type"], adata.obsm["X_map"] = np.arange(1000) // 200, adata.obsm["X_pca"][:, ::-1] + 3
    assert check(adata)["pairs"]["distortion"].eq(0).all()


def shatter(adata, group, n_islands, step, *, in_order=False):
    """Deal a group out over a grid of places beside the map, at random or in slices."""
    rows, embedding = np.flatnonzero(adata.obs["type"] == group), adata.obsm["X_map"]
    by_place = rows[np.argsort(adata.obsm["X_pca"][rows, 0])] if in_order else rows
    islands = np.arange(len(rows)) * n_islands // len(rows)
    embedding[by_place, :2] += step * np.column_stack(np.divmod(islands, np.ceil(n_islands**0.5))) + 3 * step


@pytest.mark.parametrize("n_islands", [2, 5, 30])
@pytest.mark.parametrize(("in_order", "n_dimensions"), [(False, 2), (True, 2), (False, 3)])
def test_a_group_in_many_islands_is_torn(n_islands, in_order, n_dimensions):
    adata = sound(n_dimensions=n_dimensions, size=600)
    shatter(adata, "d", n_islands, 200, in_order=in_order)
    assert faults(record := check(adata)) == {("torn", "d")}
    assert record["groups"].loc["d", "n_pieces"] == n_islands
    assert f"'d' is drawn in {n_islands} pieces" in "".join(record["findings"])
    assert (record["islands"]["verdict"] == "false").sum() == n_islands
    assert (f"There are {n_islands - 3} more false islands." in record["findings"]) == (n_islands > 3)


def test_islands_are_counted_when_they_are_the_whole_map():
    adata = cells(np.random.default_rng(0).normal(size=(2000, 10)))
    adata.obs["type"], adata.obsm["X_map"] = "all", adata.obsm["X_pca"][:, :2].copy()
    shatter(adata, "all", 100, 12)
    assert check(adata)["groups"].loc["all", ["n_pieces", "torn"]].tolist() == [100, True]


@pytest.mark.parametrize(("n_specks", "in_order"), [(200, False), (35, True)])
def test_a_group_ground_to_dust_is_torn(planted, n_specks, in_order):
    shatter(planted, "d", n_specks, 100, in_order=in_order)
    assert faults(record := check(planted)) == {("torn", "d")}
    assert record["findings"][0].startswith("'d' is scattered")


def test_wrong_labels_in_many_places_are_no_tear(planted):
    planted.obs.loc[np.arange(planted.n_obs) % 20 == 0, "type"] = "d"
    assert faults(check(planted)) == set()


def test_more_damage_keeps_every_finding(planted):
    found = set()
    for group, n_islands, step in [("b", 1, 100), ("d", 2, 100), ("$c_$", 20, 3000), ("twins", 3, 10**5)]:
        shatter(planted, group, n_islands, step)
        before, found = found, faults(check(planted))
        assert found > before


def test_a_wider_tear_stays_a_tear():
    adata = sound()
    half = (adata.obs["type"] == "d").to_numpy() & (adata.obsm["X_pca"][:, 0] > 2)
    for step in (100, 10**3, 10**7):
        adata.obsm["X_map"][half] += step
        assert faults(check(adata)) == {("torn", "d")}


def test_sparse_groups_laid_on_each_other_beside_a_dense_majority():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [1700, 150, 150])
    adata = cells(rng.normal(size=(2000, 2)) * np.array([0.05, 3, 3])[labels, None] + 30 * labels[:, None])
    adata.obs["type"], adata.obsm["X_map"] = labels, adata.obsm["X_pca"] - 30 * (labels == 2)[:, None]
    assert faults(check(adata)) == {("false_contact", "1", "2")}


def test_scattered_cells(planted):
    rng, embedding = np.random.default_rng(0), planted.obsm["X_map"]
    scattered = rng.random(planted.n_obs) < 0.03
    embedding[scattered] = rng.uniform(embedding.min(axis=0), embedding.max(axis=0), embedding[scattered].shape)
    assert faults(record := check(planted)) == set()
    assert set(record["islands"].query("n_cells > 100")["verdict"]) == {"real"}
    assert roc_auc_score(scattered, -planted.obs["map_local"]) > 0.98


@pytest.mark.parametrize(("name", "b", "other"), [("pbmc3k", "B", "NK"), ("bundled", "CD19+ B", "Dendritic")])
def test_faults_in_a_real_map(pbmc, name, b, other):
    adata = cells(pbmc.obsm["X_pca"]) if name == "bundled" else real_data(name)
    adata.obs["type"] = pbmc.obs["bulk_labels"].array if name == "bundled" else adata.obs["label"]
    scgsne.tl.gsne(adata)
    adata.obsm["X_map"] = adata.obsm["X_gsne"].copy()
    assert faults(check(adata)) == set()
    islands = adata.obs["map_island"]  # plasma cells have one of their own, and a cut along that gap is no fault
    is_b = ((adata.obs["type"] == b) & (islands == islands[adata.obs["type"] == b].mode()[0])).to_numpy()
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
    stretch = radii / np.median(pdist(embedding)) * np.median(pdist(data))
    stretch /= np.sqrt(np.median(np.sort(in_data)[:, 1:15] ** 2, axis=1))
    nearer[(radii <= np.sort(on_map)[:, 14]) & (np.abs(np.log2(stretch)) <= 1)] = 9
    np.testing.assert_allclose(adata.obs["map_local"], np.log(90 / nearer) / np.log(10), atol=1e-6)

    means = [pdist(pd.DataFrame(side).groupby(adata.obs["type"].to_numpy()).mean()) for side in (data, embedding)]
    np.testing.assert_allclose(record["pairs"][["data_distance", "map_distance"]].T, means)
    np.testing.assert_allclose(
        record["pairs"]["distortion"], np.log2((ratios := means[1] / means[0]) / np.median(ratios))
    )
    np.testing.assert_allclose(record["groups"]["local"], adata.obs.groupby("type")["map_local"].mean(), atol=1e-6)


def test_the_global_score_averages_tied_ranks():
    rng = np.random.default_rng(0)
    adata = cells(data := np.repeat(rng.normal(size=(40, 6)), 3, axis=0))
    adata.obsm["X_map"] = embedding = rng.integers(0, 5, (120, 2)).astype(float)
    check(adata, groupby=None)
    expected = [spearmanr(*rows).statistic for rows in zip(cdist(data, data), cdist(embedding, embedding), strict=True)]
    np.testing.assert_allclose(adata.obs["map_global"], expected, atol=1e-3)  # copies at distance 0 differ by rounding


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
    assert result.obs["mine_island"][~mask].isna().all()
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
    for table in ("islands", "bridges", "groups", "pairs"):
        assert loaded.uns["map_check"][table].to_dict() == before[table].to_dict()
    figure = scgsne.pl.check_map(loaded, "map", show=False)[0].figure
    figure.canvas.draw()  # fails if `$c_$` is read as mathematics
    drawn = "\n".join(text.get_text() for text in figure.findobj(Text))
    assert all(text in drawn for text in (["$c_$", "1  a – b", "false gap"] if groupby else ["0"]))


def test_the_plot_marks_false_islands_and_bridges_among_masked_cells():
    adata = sound()
    string(adata, trail := np.r_[470:500, 800:830], 400, 999)
    move(adata, cut := np.r_[600:630], "d", "a")
    record = check(adata, mask_obs=np.arange(1200) >= 200)
    marks = {line.get_label(): line.get_xydata() for line in scgsne.pl.check_map(adata, "map", show=False)[0].lines}
    touching = np.sort(record["bridge_cells"][false_rows(record, "bridges").index[0]])
    assert np.isin(touching, trail).mean() > 0.5
    np.testing.assert_allclose(marks["false bridge"], adata.obsm["X_map"][touching])
    assert cdist(marks["false island"], adata.obsm["X_map"][cut]).min(axis=1).max() == 0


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
        ({"sample_key": "absent"}, "'absent' is not in"),
        ({"sample_key": "depth"}, "a column of donors"),
        ({"key_added": "own"}, "own_island.*overwritten"),
        ({"basis": "gsne"}, "'gsne' is not in"),
        ({"basis": "wide"}, "a map has 2 or 3"),
        ({"key_added": "notes"}, "overwritten"),
        ({"mask_obs": np.arange(2400) < 3}, "Too few"),
    ],
)
def test_refusals(options, message):
    adata = sound(size=400)
    adata.obs = adata.obs.assign(blank=np.nan, own_island="Crete", depth=np.arange(2400) / 7)
    adata.obsm["wide"], adata.uns["notes"] = adata.obsm["X_pca"], "mine"
    with untouched(adata), pytest.raises(InputError, match=message):
        scgsne.tl.check_map(adata, **({"basis": "map"} | options))
