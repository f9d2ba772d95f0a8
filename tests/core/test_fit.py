import tracemalloc
import warnings

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import minimize_scalar
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

import scgsne
from scgsne import GSNE, CollapseWarning
from scgsne import _regimes as regimes
from scgsne._fast.runtime import workers
from scgsne._method.optimize import run

from .. import oracle
from ..helpers import BARE, assert_good_map, cells, clusters, embedded, real_data

PUBLISHED = {"rescale": False, "clip_quantile": None, "method": "exact"}


def absmax(points):
    centred = points - points.mean(axis=0)
    return centred / np.abs(centred).max()


def test_smallvis_unit_test():
    points = absmax(load_iris().data[:10])
    options = {"perplexity": 5, "learning_rate": 0.1, "n_iter": 1000, "early_exaggeration": 1}
    fitted = GSNE(5, init=PCA(2).fit_transform(points), **options, **PUBLISHED).fit(points)
    assert fitted.cost_ == pytest.approx(0.2055, abs=1e-4)
    expected = np.transpose(
        [
            [-0.7119, 0.4811, 0.4921, 0.7803, -0.7264, -1.772, 0.258, -0.4724, 1.338, 0.3336],
            [0.1182, 0.611, -0.2731, -0.1491, -0.09183, -0.1788, -0.6769, 0.1972, -0.1462, 0.5895],
        ]
    )
    centred = fitted.embedding_ - fitted.embedding_.mean(axis=0)
    np.testing.assert_allclose(centred @ orthogonal_procrustes(centred, expected)[0], expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "lam", "published", "collapses"),
    [("iris", 0, 0.9093, False), ("s1k", 2.5, 0.4406, False), ("s1k", 10, 0.2161, True), ("oli", 10, 0.4718, False)],
)
def test_smallvis_table(name, lam, published, collapses):
    points = absmax(load_iris().data if name == "iris" else real_data(f"smallvis_{name}").X.astype(np.float64))
    start = PCA(2, random_state=0).fit_transform(points)
    estimator = GSNE(
        lam, init=1e-4 * start / start.std(axis=0), perplexity=40, learning_rate=100, n_iter=1000, **PUBLISHED
    )
    with warnings.catch_warnings(record=True, action="always", category=CollapseWarning) as caught:
        embedding = estimator.fit_transform(points)
    assert oracle.recall(points, embedding, 40).mean() == pytest.approx(published, abs=0.02)
    assert any(warning.category is CollapseWarning for warning in caught) == collapses


@pytest.mark.quality
@pytest.mark.parametrize("options", [{}, {"perplexity": 30, "floor": "fit"}, {"lam": 0}])
def test_the_defaults_fast_forces_and_exact_ones_score_alike(monkeypatch, pbmc, options):
    points = pbmc.obsm["X_pca"]
    exact = GSNE(**options).fit_transform(points)
    monkeypatch.setitem(regimes.ALL_PAIRS_CELLS, 2, 0)  # meshes, with every shortcut that larger data get
    fast = GSNE(**options).fit_transform(points)
    assert not np.array_equal(fast, exact)
    assert oracle.recall(points, fast).mean() == pytest.approx(oracle.recall(points, exact).mean(), abs=0.02)
    if options != {"lam": 0}:  # t-SNE places its clusters by chance
        assert oracle.correlation(points, fast) == pytest.approx(oracle.correlation(points, exact), abs=0.02)


@pytest.mark.quality
@pytest.mark.parametrize("lam", [20, 100])
def test_fast_forces_find_a_collapsed_minimum_too(monkeypatch, pbmc, lam):
    monkeypatch.setattr(run, "ease_for", lambda *_: 1.0)  # so that both minimise one cost
    points = pbmc.obsm["X_pca"]
    # A given start is not gathered, after which the two would reach different minima of so rugged a cost.
    options = BARE | {"n_neighbors": None, "perplexity": 30, "n_iter": 400, "init": points[:, :2] / points[:, 0].std()}
    with warnings.catch_warnings(action="ignore", category=CollapseWarning):
        fast, exact = (GSNE(lam, method=method, **options).fit(points) for method in ("fft", "auto"))
    assert exact.embedding_.std() < 1
    assert fast.cost_ == pytest.approx(exact.cost_, rel=0.02)


@pytest.mark.parametrize(("method", "floor"), [("exact", 1.0), ("fft", 1.0), ("fft", 20.0), ("auto", "fit")])
def test_stored_costs_and_sums(pbmc, method, floor):
    points = pbmc.obsm["X_pca"].astype(np.float64)
    result = embedded(cells(points), method=method, n_iter=150, **BARE | {"floor": floor})
    embedding, (cost, model) = result.obsm["X_gsne"], (result.uns["gsne"][key] for key in ("cost", "model"))
    prepared = oracle.prepared(points, 0.95)
    local, wide = oracle.costs(oracle.evened(oracle.affinities(points, 7, 14)), prepared, embedding, model["floor"])
    assert cost["local"] == pytest.approx(local, rel=1e-4)
    assert cost["global"] == pytest.approx(wide, rel=1e-4 if method == "exact" else 0.02)
    assert cost["total"] == pytest.approx(cost["local"] + 5 * result.uns["gsne"]["params"]["ease"] * cost["global"])
    sums = 1 / (1 + oracle.squared(embedding)), 1 + oracle.squared(prepared), model["floor"] + oracle.squared(embedding)
    expected = [weights.sum() - weights.trace() for weights in sums]
    np.testing.assert_allclose([model["z"], model["z_hat_x"], model["z_hat_y"]], expected, rtol=1e-4)


@pytest.mark.quality
@pytest.mark.parametrize(("floor", "factor"), [("fit", 1), ("auto", 1.4), (None, 1.4)])
def test_the_floor_follows_the_best_one(pbmc, floor, factor):
    result = embedded(cells(pbmc.obsm["X_pca"]), denoise=False, floor=floor)
    p_hat = oracle.normalized(1 + oracle.squared(oracle.prepared(pbmc.obsm["X_pca"])))
    squared = oracle.squared(result.obsm["X_gsne"])
    best = minimize_scalar(
        lambda log: oracle.divergence(p_hat, oracle.normalized(np.exp(log) + squared)), bounds=(0, 12)
    )
    assert result.uns["gsne"]["model"]["floor"] == pytest.approx(factor * np.exp(best.x), rel=0.1)


@pytest.mark.quality
def test_global_term_keeps_distances_that_tsne_loses(pbmc):
    points = pbmc.obsm["X_pca"]
    tsne, gsne = (GSNE(lam).fit_transform(points) for lam in (0, 5))
    assert oracle.correlation(points, gsne) > oracle.correlation(points, tsne) + 0.1
    assert oracle.recall(points, gsne).mean() > 0.93 * oracle.recall(points, tsne).mean()


@pytest.mark.quality
def test_units_do_not_matter(pbmc):
    points = pbmc.obsm["X_pca"]
    maps = [GSNE().fit_transform(points * np.float32(scale)) for scale in (1, 1e-30, 1e-4, 1e4, 1e30)]
    plain, *scaled = [(oracle.correlation(points, each), oracle.recall(points, each).mean()) for each in maps]
    np.testing.assert_allclose(scaled, [plain] * len(scaled), rtol=0, atol=0.03)


def test_three_components(points):
    embedding = GSNE(n_components=3).fit_transform(points)
    assert np.linalg.svd(embedding - embedding.mean(axis=0), compute_uv=False)[2] > 10
    assert_good_map(points, embedding)


@pytest.mark.quality
@pytest.mark.parametrize("name", ["simulated", "fashion70k"])
def test_a_third_axis_keeps_more_neighbours_after_a_sketch(monkeypatch, name):
    points = clusters(5000) if name == "simulated" else real_data(name).obsm["X_pca"][:12_000]
    monkeypatch.setattr(regimes, "SKETCHED_CELLS", len(points))
    flat, deep = (scgsne.metrics.neighbor_recall(points, GSNE(n_components=n).fit_transform(points)) for n in (2, 3))
    assert deep > flat + 0.01


# 30,000 cells are enough to be reordered, and for four bands of the mesh.
@pytest.mark.parametrize(
    ("n_cells", "options"), [(30_000, {"floor": "fit"}), (1200, {"method": "exact", "perplexity": 9})]
)
def test_same_bits_at_any_thread_count(monkeypatch, n_cells, options):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 8)
    points = clusters(n_cells)
    first, *others = (GSNE(n_iter=30, n_jobs=n_jobs, **options).fit(points) for n_jobs in (1, 3, 8))
    for other in others:
        np.testing.assert_array_equal(other.embedding_, first.embedding_)
        assert other.cost_ == first.cost_


def test_fast_path_allocates_nothing_quadratic():
    points = clusters(30_000)
    GSNE(n_iter=5).fit(points[:2000])  # compiling allocates too
    tracemalloc.start()
    try:
        GSNE(n_iter=10).fit(points)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(points) ** 2 / 8  # not one bit a pair


def test_collapse_is_reported_with_its_remedies():
    noise = np.random.default_rng(0).normal(size=(400, 50))
    with pytest.warns(CollapseWarning, match="Lower `lam`.*floor='fit'"):
        GSNE(**BARE).fit(noise)
    assert GSNE(**BARE | {"floor": "auto"}).fit_transform(noise).std() > 5
    GSNE().fit(noise)  # small, but no collapse


@pytest.mark.parametrize("name", ["bundled", "pbmc3k"])
def test_pbmcs_collapse_at_a_high_perplexity_only_with_a_fixed_floor(pbmc, name):
    adata = cells((pbmc if name == "bundled" else real_data(name)).obsm["X_pca"])
    lam = 20 if name == "bundled" else 5  # so few cells need a stronger push
    assert not embedded(adata, lam=lam, perplexity=30).uns["gsne"]["collapsed"]
    with pytest.warns(CollapseWarning):
        assert embedded(adata, lam=lam, perplexity=30, denoise=False, tension=0, floor=1).uns["gsne"]["collapsed"]


@pytest.mark.parametrize("n_cells", [4, 5, 10, 20, 40, 80, 150])
def test_tiny_maps_are_silent_and_good(pbmc, n_cells):
    points = pbmc.obsm["X_pca"][:n_cells]
    tsne, gsne = (oracle.correlation(points, GSNE(lam).fit_transform(points)) for lam in (0, 5))
    assert gsne > min(tsne + 0.1, 0.8)


@pytest.mark.parametrize("method", ["fft", "exact"])
@pytest.mark.parametrize("learning_rate", [1e10, 1e30])
def test_divergence_is_an_error(points, method, learning_rate):
    with pytest.raises(scgsne.InputError, match=r"diverged.*learning_rate"):
        GSNE(learning_rate=learning_rate, method=method).fit(points)


@pytest.mark.parametrize(
    ("name", "tsne_recall"),
    [("bundled", None), ("pbmc3k", 0.213), ("kang_ifnb", 0.276), ("paul15", 0.283), ("cell_lines", 0.400)],
)
def test_default_maps_of_real_data(pbmc, name, tsne_recall):
    points = (pbmc if name == "bundled" else real_data(name)).obsm["X_pca"]
    tsne_recall = tsne_recall or scgsne.metrics.neighbor_recall(points, TSNE(random_state=0).fit_transform(points))
    embedding = GSNE().fit_transform(points)
    assert scgsne.metrics.neighbor_recall(points, embedding) > 0.62 * tsne_recall
    fine = GSNE(exaggeration=1, pressure=0, perplexity=15, n_iter=400).fit_transform(points)
    assert scgsne.metrics.neighbor_recall(points, fine) > 0.92 * tsne_recall
    tsne_correlation = scgsne.metrics.distance_correlation(points, GSNE(0).fit_transform(points))
    assert scgsne.metrics.distance_correlation(points, embedding) > tsne_correlation + 0.04
    low, high = np.quantile(embedding, [0.025, 0.975], axis=0)
    # Two rare types of kang_ifnb lie far out, on different sides. UMAP's map of it has 0.34.
    assert np.prod((high - low) / np.ptp(embedding, axis=0)) > (0.4 if name == "kang_ifnb" else 0.5)
