"""What the default map promises a biologist."""

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from scgsne import GSNE
from scgsne import _regimes as regimes
from scgsne.metrics import distance_correlation, neighbor_recall

from .. import oracle
from ..helpers import BARE, cells, clusters, embedded, map_of, real_data, with_graph


def island_sizes(embedding, gap):
    """Of the sets that steps of `gap` times the map's width connect."""
    return np.bincount(connected_components(cdist(embedding, embedding) < gap * np.ptp(embedding, axis=0).max())[1])


def largest_island(embedding, gap):
    return island_sizes(embedding, gap).max() / len(embedding)


@pytest.mark.quality
@pytest.mark.parametrize("n_features", [5, 50])
def test_noise_stays_one_cloud(n_features):
    noise = np.random.default_rng(0).normal(size=(2000, n_features))
    gsne = GSNE().fit_transform(noise)  # and warns of no collapse
    *rim, cloud = np.sort(island_sizes(gsne, 0.05))
    assert cloud > 0.97 * len(noise)
    assert max(rim, default=0) <= 10  # t-SNE leaves islands of up to 8 cells
    assert island_sizes(GSNE(exaggeration=1, pressure=0).fit_transform(noise), 0.05).max() > 0.97 * len(noise)


@pytest.mark.quality
def test_rare_populations_stay_together_and_apart():
    rng = np.random.default_rng(0)
    label = np.repeat(np.arange(5), [2000, 5, 8, 12, 20])
    embedding = GSNE().fit_transform(rng.normal(0, 2, (5, 30))[label] + rng.normal(size=(len(label), 30)))
    for rare in range(1, 5):
        own, others = embedding[label == rare], embedding[label != rare]
        assert cdist(own, own).max() < 0.8 * cdist(own, others).min()


@pytest.mark.quality
def test_rare_populations_are_not_drawn_against_real_types():
    known, rng = real_data("pbmc3k").obsm["X_pca"], np.random.default_rng(0)
    label = np.repeat(np.arange(5), [len(known), 5, 8, 12, 20])
    centres = known[rng.integers(len(known), size=5)] + rng.normal(0, 3, (5, 50))
    embedding = GSNE().fit_transform(np.vstack([known, centres[label[label > 0]] + rng.normal(0, 1.3, (45, 50))]))
    for rare in range(1, 5):
        own, others = embedding[label == rare], embedding[label != rare]
        assert 3 * cdist(own, own).max() < 0.05 * np.ptp(embedding, axis=0).max() < cdist(own, others).min()


def uneven_ring():
    """Most cells crowd one side, so the global term stretches the rest thin."""
    rng = np.random.default_rng(0)
    phase = np.r_[rng.vonmises(0, 6, 1700), rng.uniform(-np.pi, np.pi, 500)]
    waves = np.column_stack([wave(k * phase) / k for k in (1, 2, 3) for wave in (np.cos, np.sin)])
    return np.pad(10 * waves, ((0, 0), (0, 14))) + rng.normal(size=(len(phase), 20))


@pytest.mark.quality
@pytest.mark.parametrize("name", ["simulated", "malaria_berghei"])
def test_tension_closes_a_ring(name):
    points = uneven_ring() if name == "simulated" else real_data(name).obsm["X_pca"]
    slack, taut = (largest_island(GSNE(tension=tension).fit_transform(points), 0.03) for tension in (0, 1))
    assert slack < 0.95 < 0.99 < taut


@pytest.mark.quality
def test_monocytes_are_not_torn_from_their_intermediates():
    adata = real_data("hao_pbmc")
    points, label = adata.obsm["X_pca"], adata.obs["label"].to_numpy()
    classical, others = (np.flatnonzero(label == name) for name in ("CD14 Mono", "CD16 Mono"))
    between = classical[np.argsort(np.linalg.norm(points[classical] - points[others].mean(axis=0), axis=1))[:200]]
    embedding = GSNE().fit_transform(points)
    gap = np.linalg.norm(np.median(embedding[between], axis=0) - np.median(embedding[others], axis=0))
    assert gap < 0.2 * np.ptp(embedding, axis=0).max()  # without the gathering it is 0.36, across the classical ones


@pytest.mark.quality
def test_denoising_parts_clusters(pbmc):
    raw, denoised = (GSNE(**BARE | {"denoise": on}).fit_transform(pbmc.obsm["X_pca"]) for on in (False, True))
    assert silhouette_score(denoised, pbmc.obs["louvain"]) > silhouette_score(raw, pbmc.obs["louvain"]) + 0.04


@pytest.mark.quality
def test_exaggeration_tightens_clusters_without_a_warning():
    rng = np.random.default_rng(0)
    label = np.arange(900) % 3
    points = rng.normal(0, 0.7, (3, 50))[label] + rng.normal(size=(900, 50))
    loose, tight = (1 - silhouette_score(GSNE(exaggeration=factor).fit_transform(points), label) for factor in (1, 2))
    assert tight < 0.8 * loose


@pytest.mark.quality
def test_the_width_of_a_stored_graph_hardly_matters(pbmc):
    points = pbmc.obsm["X_pca"]
    usual, *others = (map_of(with_graph(cells(points), points, width)) for width in (15, 10, 100))
    for other in others:
        assert oracle.correlation(usual, other) > 0.97
        assert oracle.recall(points, other).mean() == pytest.approx(oracle.recall(points, usual).mean(), abs=0.02)


def test_the_published_cost_has_none_of_the_additions(adata):
    record = embedded(adata, rescale=False, clip_quantile=None, n_iter=20).uns["gsne"]
    assert {"denoise": False, "tension": 0, "floor": 1, "n_neighbors": 14}.items() <= record["params"].items()
    assert record["cost"]["tension"] == 0
    assert embedded(adata, rescale=False, clip_quantile=None, tension=1, n_iter=20).uns["gsne"]["cost"]["tension"] > 0


def test_tension_fades_on_few_cells(points):
    stages = embedded(cells(points), n_iter=5).uns["gsne"]["recipe"]["stages"]
    np.testing.assert_allclose(stages["tension"], 1320 * (300 / 2000) ** 3 * (stages["name"] != "gathering"))


def test_lam_zero_feels_no_tension(points):
    np.testing.assert_array_equal(*(GSNE(0, tension=tension, n_iter=50).fit_transform(points) for tension in (0, 1)))


@pytest.mark.parametrize("options", [{}, {"density": 1}], ids=str)
def test_the_stored_cost(monkeypatch, options):
    monkeypatch.setattr(regimes, "TAUT_CELLS", 700)
    points = clusters(700).astype(np.float64)
    result = embedded(cells(points), method="exact", n_neighbors=30, perplexity=21, **options)
    embedding, record = result.obsm["X_gsne"].astype(np.float64), result.uns["gsne"]
    plain, ease = oracle.affinities(points, 21, 30), record["params"]["ease"]
    p, target = oracle.evened(plain), oracle.prepared(oracle.denoised(plain, points))
    local, wide = oracle.costs(p, target, embedding, record["model"]["floor"])
    beta = min(1320, 2.4 * 2 * embedding.var(axis=0, ddof=1).sum())
    tension = oracle.tension(p, embedding) * beta / 1320
    stretch = (p * np.log1p(oracle.squared(embedding))).sum()
    crowding = oracle.crowding(embedding, 0.015 * (10_000 / 700) ** 0.3)
    total = local + 0.48 * stretch + 5 * ease * wide + tension + 0.255 * 0.07**0.5 * crowding
    expected = {"local": local, "exaggeration": stretch, "global": wide, "tension": tension / beta}
    expected["total"] = total
    if "density" in options:
        density = oracle.density(plain, points, embedding)
        expected |= {"density": density / 0.3, "total": expected["total"] + density}
    assert {part: record["cost"][part] for part in expected} == pytest.approx(expected, rel=0.005)
    assert record["cost"]["pressure"] == pytest.approx(crowding, abs=0.05)  # by a mesh
    assert sum(weight * record["cost"][part] for part, weight in record["cost_weights"].items()) == pytest.approx(
        record["cost"]["total"]
    )
    assert ease < 1
    assert record["collapsed"] is False


@pytest.mark.quality
def test_doublets_leave_little_dust_and_a_true_outlier_lies_alone():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 1.2, (6, 20))
    pairs = rng.permuted(np.tile(np.arange(6), (30, 1)), axis=1)[:, :2]
    means = np.vstack([centres[np.arange(2400) % 6], centres[pairs].mean(axis=1), 8 * rng.normal(size=(1, 20))])
    points = means + rng.normal(size=means.shape) * 0.9 ** np.arange(20)

    now = GSNE().fit_transform(points)
    strayed = cdist(now[2400:-1], now[:2400]).min(axis=1) / np.ptp(now, axis=0).max()
    assert strayed.mean() < 0.034  # a tension that never lets go leaves them at 0.042
    gaps = np.sort(cdist(now, now), axis=1)[:, 1]
    assert gaps[-1] > np.quantile(gaps, 0.99)


@pytest.mark.quality
@pytest.mark.parametrize("n_components", [2, 3])
def test_density_draws_a_diverse_cluster_large(n_components):
    rng = np.random.default_rng(0)
    label, spreads = np.arange(1200) % 3, np.array([0.5, 1, 2])
    points = rng.normal(0, 4, (3, 10))[label] + spreads[label, None] * rng.normal(size=(1200, 10))
    plain, dense = (GSNE(density=weight, n_components=n_components).fit_transform(points) for weight in (0, 1))
    before, after = ([side[label == kind].std(axis=0).mean() for kind in range(3)] for side in (plain, dense))
    assert after == sorted(after)
    assert after[2] / after[0] > 1.25 * before[2] / before[0]
    assert neighbor_recall(points, dense) > 0.8 * neighbor_recall(points, plain)


@pytest.mark.parametrize("seed", range(3))
def test_a_map_faces_the_same_way_on_other_axes_and_fewer_cells(seed):
    rng = np.random.default_rng(seed)
    points, kept = clusters(500, seed=seed), rng.random(500) < 0.95
    turned = points[kept] @ np.linalg.qr(rng.normal(size=(12, 12)))[0]
    before, after = GSNE(n_iter=100).fit_transform(points)[kept], GSNE(n_iter=100).fit_transform(-turned)
    turn = orthogonal_procrustes(after - after.mean(axis=0), before - before.mean(axis=0))[0]
    assert np.diag(turn).min() > np.cos(np.radians(20))


def test_a_few_far_cells_do_not_turn_a_map_around():
    points = np.random.default_rng(0).normal(0, 0.3, (1000, 4))
    points[:100, 0] += 4
    points[-4:, 0] -= 14  # their cubes outweigh those of the hundred
    for some in (points, points[:-4]):
        embedding = GSNE(n_iter=1, denoise=False, clip_quantile=None).fit_transform(some)
        assert embedding[:100, 0].mean() > embedding[100:900, 0].mean()


@pytest.mark.parametrize("n_components", [2, 3])
def test_a_map_begun_on_a_sketch_is_as_good(monkeypatch, n_components):
    points, options = clusters(4200), {"n_components": n_components, "n_iter": 300}
    whole = GSNE(**options).fit_transform(points)
    monkeypatch.setattr(regimes, "SKETCHED_CELLS", 3000)
    sketched, again = (GSNE(**options, n_jobs=n_jobs).fit_transform(points) for n_jobs in (1, 2))
    np.testing.assert_array_equal(sketched, again)
    assert not np.array_equal(sketched, whole)
    assert neighbor_recall(points, sketched) > 0.97 * neighbor_recall(points, whole)
    assert distance_correlation(points, sketched) > distance_correlation(points, whole) - 0.03


@pytest.mark.parametrize("shape", ["wide", "line", "two points"])
def test_an_awkward_start_gives_a_good_map(points, shape):
    start = {"wide": 1000 * points[:, :2], "line": points[:, [0, 0]], "two points": np.sign(points[:, [0, 0]])}[shape]
    if shape == "wide":
        with pytest.warns(UserWarning, match="scaled down"):
            embedding = GSNE(init=start).fit_transform(points)
    else:
        embedding = GSNE(init=start).fit_transform(points)
    assert oracle.recall(points, embedding).mean() > 0.9 * oracle.recall(points, GSNE().fit_transform(points)).mean()


@pytest.mark.quality
def test_an_atlas_has_hardly_any_specks():
    points = real_data("stephenson_pbmc").obsm["X_pca"]

    def specks(embedding):
        pairs = KDTree(embedding).query_pairs(0.015 * np.ptp(embedding, axis=0).max(), output_type="ndarray")
        sizes = np.bincount(connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(points),) * 2))[1])
        return (sizes < 5).sum()

    assert specks(GSNE().fit_transform(points)) <= 7
