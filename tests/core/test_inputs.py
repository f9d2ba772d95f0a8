import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from scgsne._fast.lanes import Lanes
from scgsne._fast.neighbors.index import NeighborIndex
from scgsne._fast.ordering import reordered, spatial_order, stable_order
from scgsne._method.inputs.affinities import calibrate, evened, joint_affinities, thinned
from scgsne._method.inputs.long_distances import LongDistances, receivers_of
from scgsne._method.inputs.neighbors import Neighbors, default_count, find_neighbors, without_strangers
from scgsne._method.inputs.preparation import Preparation
from scgsne._method.settings import Settings

from .. import oracle
from ..helpers import clusters


@pytest.mark.parametrize(
    ("settings", "perplexity", "n_neighbors"),
    [
        (Settings(), 14 * 5 / 6, 14),
        (Settings(n_neighbors=30), 21, 30),
        (Settings(n_neighbors=12), 10, 12),
        (Settings(rescale=False, clip_quantile=None), 7, 14),
        (Settings(perplexity=10), 10, 30),
        (Settings(perplexity=10, method="exact"), 10, None),
    ],
)
def test_affinities(points, workers, settings, perplexity, n_neighbors):
    found = joint_affinities(find_neighbors(points, settings, workers), workers).toarray()
    assert oracle.relative_error(found, oracle.affinities(points, perplexity, n_neighbors)) < 1e-4


@pytest.mark.parametrize(
    ("n_cells", "count"), [(300, 14), (1000, 21), (2000, 30), (12_000, 30), (70_000, 18), (10**6, 14)]
)
def test_the_default_number_of_neighbours(n_cells, count):
    assert default_count(n_cells, Settings()) == count


def test_evening_follows_its_formula(points, workers):
    p = oracle.affinities(points, 7, 14)
    assert (
        oracle.relative_error(evened(sparse.csr_array(p.astype(np.float32)), workers).toarray(), oracle.evened(p))
        < 1e-5
    )


def test_only_rare_populations_lose_neighbours_and_only_strangers(workers):
    rng = np.random.default_rng(0)
    label = np.repeat(np.arange(4), [500, 6, 12, 1])
    points = rng.normal(0, 3, (4, 30))[label] + rng.normal(size=(len(label), 30))
    found = without_strangers(find_neighbors(points, Settings(n_neighbors=20), workers))
    is_kept = np.isfinite(found.squared_distances)
    np.testing.assert_array_equal(is_kept, (label[found.indices] == label[:, None]) | (label[:, None] == 3))

    copies = np.repeat(points[:100], 6, axis=0) + rng.normal(0, 0.01, (600, 30))
    assert np.isfinite(without_strangers(find_neighbors(copies, Settings(), workers)).squared_distances).mean() > 0.99


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_calibration_reaches_the_perplexity_in_any_unit(unit):
    squared = (np.random.default_rng(0).lognormal(0, 3, (200, 20)) * unit).astype(np.float32)
    weights = np.empty_like(squared)
    calibrate(squared, 6.0, weights)
    np.testing.assert_allclose(np.exp(-(weights * np.log(weights + 1e-30)).sum(axis=1)), 6, rtol=1e-4)


def test_calibration_of_rows_that_cannot_reach_the_perplexity():
    squared = np.array([[0, 0, 0, 0], [1, 1, 1, 9], [2, np.inf, np.inf, np.inf], [np.inf] * 4], np.float32)
    weights = np.empty_like(squared)
    calibrate(squared, 2.0, weights)
    np.testing.assert_allclose(weights, [[1 / 4] * 4, [1 / 3] * 3 + [0], [1, 0, 0, 0], [0] * 4], atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_prepared_weights(points, workers, scale):
    points = points.astype(np.float64) * scale
    points[0] *= 1e6
    long_distances = LongDistances(points, Preparation.fit(points, Settings(), workers), workers)
    expected = 1 + oracle.squared(oracle.prepared(points))
    assert long_distances.normalizer == pytest.approx(expected.sum() - len(points))
    for found in (
        long_distances.weight_matrix(workers),
        receivers_of(long_distances.charges, long_distances.preparation) @ long_distances.charges.T,
    ):
        assert oracle.relative_error(oracle.normalized(found), oracle.normalized(expected)) < 1e-5


def test_pair_weights_of_large_data_are_kept_in_half_precision(workers):
    points = clusters(100_001, 6).astype(np.float64)
    long_distances = LongDistances(points, Preparation.fit(points, Settings(), workers), workers)
    first, second = np.random.default_rng(0).integers(len(points), size=(2, 1000))
    prepared = oracle.prepared(points)
    expected = 1 + np.square(prepared[first] - prepared[second]).sum(axis=1)
    found = long_distances.pair_weights(first, second)
    assert oracle.relative_error(found / found.sum(), expected / expected.sum()) < 1e-3
    assert long_distances.among(np.arange(2000)).weight_matrix(workers).mean() == pytest.approx(1, rel=1e-3)


def test_approximate_search_finds_nearly_all_neighbours(workers):
    points = clusters(9000, 20)
    indices, _ = NeighborIndex(points, workers).among_itself(14, workers)
    truth = np.argsort(cdist(points[::30], points), axis=1)[:, 1:15]
    assert np.mean([len(set(a) & set(b)) for a, b in zip(indices[::30], truth, strict=True)]) > 0.97 * 14


def test_search_is_exact_in_a_group_far_from_the_others(points, workers):
    points[::5] += 1e4
    indices, _ = NeighborIndex(points, workers).among_itself(1, workers)
    np.testing.assert_array_equal(indices[:, 0], np.argsort(oracle.squared(points), axis=1)[:, 1])


def test_no_cell_is_its_own_neighbour_among_many_copies(points, workers):
    points[:100] = points[0]
    indices, _ = NeighborIndex(points, workers).among_itself(14, workers)
    assert (indices != np.arange(len(points))[:, None]).all()


def test_a_new_point_has_neighbours_where_most_cells_are_copies(workers):
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(3, 5)), 4000, axis=0)
    queries = rng.normal(size=(100, 5))
    indices, squared = NeighborIndex(points, workers).query(queries, 14)
    assert np.isfinite(squared).all()
    np.testing.assert_array_equal(indices[:, -1] // 4000, cdist(queries, points[::4000]).argmin(axis=1))


def test_reordering_affinities(workers):
    neighbors = find_neighbors(clusters(5000), Settings(), workers)
    affinities, order = joint_affinities(neighbors, workers), np.random.default_rng(0).permutation(5000)
    assert abs(joint_affinities(neighbors, workers, order) - affinities[order][:, order]).max() < 1e-10
    assert (reordered(affinities, order, workers) != affinities[order][:, order]).nnz == 0


@pytest.mark.parametrize("n_cells", [3, 8, 1029, 5000])
def test_lanes_hold_each_edge_once(workers, n_cells):
    rng = np.random.default_rng(0)
    is_edge = rng.random((n_cells, n_cells)) < 30 * rng.random((n_cells, 1)) ** 3 / min(n_cells, 500)
    graph, order = sparse.csr_array(is_edge * rng.uniform(1, 2, is_edge.shape).astype("f4")), rng.permutation(n_cells)
    cells, starts, by_edge, groups = Lanes.of(graph, (100 * graph.data).astype(np.uint8), order, workers)
    neighbors, weights, levels = (entries[: starts[-1]] for entries in by_edge)
    owners = np.repeat(cells.reshape(-1, 8), np.diff(starts) // 8, axis=0).ravel()
    assert (sparse.csr_array((weights, (owners, neighbors)), graph.shape) != graph[order][:, order]).nnz == 0
    np.testing.assert_array_equal(levels, (100 * weights).astype(np.uint8))
    np.testing.assert_array_equal(neighbors[weights == 0], owners[weights == 0])
    assert [group for some in groups for group in range(some.start, some.stop)] == list(range(len(starts) - 1))


def test_a_sample_of_the_edges_is_symmetric_and_unbiased(workers):
    affinities = joint_affinities(find_neighbors(clusters(5000), Settings(), workers), workers)
    sample, kept = thinned(affinities)
    rows, columns = affinities.tocoo().coords
    np.testing.assert_array_equal(sample.tocoo().coords, (rows[kept], columns[kept]))
    assert (sample != sample.T).nnz == 0
    assert sample.nnz == pytest.approx(np.minimum(16 * 5000 * affinities.data, 1).sum(), rel=0.02)
    assert sample.nnz < affinities.nnz / 2
    # The light and the heavy edges keep their shares, and so do those of any set of cells.
    for groups in (np.argsort(np.argsort(affinities.data)) * 3 // affinities.nnz, rows // 1000, columns % 4):
        np.testing.assert_allclose(np.bincount(groups[kept], sample.data), np.bincount(groups, affinities.data), 0.05)


def test_quick_sorts_agree_with_numpy(workers):
    rng = np.random.default_rng(0)
    keys, positions = rng.integers(-50, 50, 1000, dtype=np.int32), rng.normal(size=(200, 2)).astype(np.float32)
    np.testing.assert_array_equal(stable_order(keys), np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(spatial_order(positions, workers), np.argsort(positions[:, 1]))  # one strip


@pytest.mark.parametrize("order", [None, np.random.default_rng(0).permutation(9000)], ids=["as given", "reordered"])
def test_affinities_are_symmetrised_across_blocks(workers, order):
    weights = sparse.random_array((9000, 9000), density=0.001, format="csr", dtype=np.float32, rng=0)
    found = joint_affinities(Neighbors(np.empty((9000, 0)), np.empty((9000, 0)), 5, weights), workers, order)
    conditional = normalize(weights if order is None else weights[order][:, order], "l1")
    expected = conditional + conditional.T
    assert found.has_canonical_format
    assert abs(found * expected.sum() - expected).max() < 1e-5
