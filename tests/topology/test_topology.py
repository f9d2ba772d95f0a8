import sys

import gudhi
import numpy as np
import pytest
import sklearn
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import ortho_group

from scgsne import InputError
from scgsne._evaluation.survey import Diffusion
from scgsne.topology import betti_curves, bottleneck_distance, persistence_diagrams, rtd, wasserstein_distance

from .. import oracle


def bars_by_rank(points, max_dim):
    n_edges = len(points) * (len(points) - 1) / 2
    return [np.rint(bars * n_edges).tolist() for bars in persistence_diagrams(points, max_dim=max_dim)[1:]]


def lattice_points(seed):
    """Many tied distances, and some duplicates."""
    return np.random.default_rng(seed).integers(0, 3, (22, 4)).astype(float)[[*range(22), 0, 1]]


def slow_betti(distances, n_points, n_edges):
    """The Betti numbers with the `n_edges` shortest edges, less any that tie with the next."""
    tree = gudhi.SimplexTree()
    for vertex in range(n_points):
        tree.insert([vertex])
    for edge in np.transpose(np.triu_indices(n_points, 1))[distances < np.sort(distances)[n_edges]]:
        tree.insert(edge)
    tree.expansion(4)
    tree.compute_persistence(homology_coeff_field=2, persistence_dim_max=True)
    return [*tree.betti_numbers(), 0, 0, 0][:4]


@pytest.mark.parametrize(("dimension", "bar"), [(2, [4, 6]), (3, [12, 15]), (4, [24, 28])])
def test_cross_polytopes(dimension, bar):
    points = np.vstack([np.eye(dimension), -np.eye(dimension)])
    assert bars_by_rank(points, 3) == [[bar] if hole == dimension - 1 else [] for hole in (1, 2, 3)]
    assert betti_curves(points, max_density=1).integrated[dimension - 1] == pytest.approx(1 - bar[0] / bar[1])


def test_regular_12_gon():
    angles = np.arange(12) * np.pi / 6
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    assert bars_by_rank(points, 2) == [[[12, 48]], [[48, 60]] * 3]
    assert betti_curves(points).integrated[1] == pytest.approx(0.6 - 12 / 66)


def test_collinear_points_have_no_holes():
    assert bars_by_rank(np.random.default_rng(0).normal(size=(30, 1)) * [1, 2], 3) == [[], [], []]


def test_three_far_clusters_farthest_first():
    points = np.repeat(100 * np.eye(3), [3, 4, 5], axis=0) + np.random.default_rng(0).normal(size=(12, 3))
    assert betti_curves(points, order="farthest", max_density=1).betti[:, 47].tolist() == [1, 0, 24, 0]


def test_rtd_closed_forms(points):
    assert rtd(points[:50], points[:50]) == 0
    assert rtd([[0], [1], [3]], [[0], [3], [1]]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("order", ["nearest", "farthest"])
@pytest.mark.parametrize(
    "points", [lattice_points(0), lattice_points(1), np.random.default_rng(2).normal(size=(20, 15))]
)
def test_betti_curves_match_a_simplex_tree(points, order):
    found = betti_curves(points, order=order).betti
    distances = pdist(points, "sqeuclidean") * (1 if order == "nearest" else -1)
    assert found[1:].any()
    assert found.T.tolist() == [slow_betti(distances, len(points), n_edges) for n_edges in range(found.shape[1])]


@pytest.mark.parametrize("seed", range(3))
def test_only_the_order_of_distances_matters(seed):
    points = lattice_points(seed)
    expected, distances = betti_curves(points).betti, squareform(pdist(points))
    moved = 0.37 * points @ ortho_group.rvs(4, random_state=seed) + 50
    np.testing.assert_array_equal(betti_curves(moved).betti, expected)
    for increasing in (np.sqrt, np.log1p, lambda d: d**7, lambda d: np.exp(20 * d), lambda d: d - 10):
        np.testing.assert_array_equal(betti_curves(increasing(distances), metric="precomputed").betti, expected)


def test_one_far_point_does_not_tie_the_rest(points):
    near, far = (betti_curves(np.vstack([points[:40], np.full(12, reach)])).betti[1:] for reach in (1e3, 1e12))
    np.testing.assert_array_equal(near, far)


def test_shuffling_keeps_betti_curves_but_not_rtd(points):
    flat, shuffled = points[:80, :2], np.random.default_rng(0).permutation(points[:80, :2])
    np.testing.assert_array_equal(betti_curves(flat).betti, betti_curves(shuffled).betti)
    assert rtd(points[:80], shuffled) > 2 * rtd(points[:80], flat)


def test_diagram_distances():
    rng = np.random.default_rng(0)
    first, second = (np.cumsum(rng.random((count, 2)), axis=1) for count in (6, 9))
    costs = np.zeros((15, 15))
    costs[:6, :9] = cdist(first, second, "chebyshev")
    costs[:6, 9:], costs[6:, :9] = np.diff(first) / 2, np.diff(second).T / 2
    assert wasserstein_distance(first, second) == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=2e-4)
    assert bottleneck_distance([[0, 4], [1, 2]], [[0, 4.25]]) == 0.5
    assert wasserstein_distance([[1, 1], [0, 2]], []) == bottleneck_distance([], [[0, 2]]) == 1
    assert wasserstein_distance([], []) == bottleneck_distance([], []) == wasserstein_distance(first, first) == 0


@pytest.mark.parametrize("shift", [0, 1e-15, 1e-6])
def test_diagrams_that_are_all_but_equal(shift):
    rng = np.random.default_rng(0)
    for count in range(2, 30):
        bars = np.cumsum(rng.integers(1, 4, (count, 2)), axis=1) / 7
        found = wasserstein_distance(bars, rng.permutation(bars) + shift)
        assert found == pytest.approx(count * shift, rel=1e-3, abs=1e-12)


def test_diffusion_distance(points):
    nearest = np.argsort(oracle.squared(points), axis=1)[:, 1:8]
    adjacency = np.zeros((300, 300))
    np.put_along_axis(adjacency, nearest, 1, axis=1)
    adjacency = np.maximum(adjacency, adjacency.T)
    degrees = adjacency.sum(axis=1)
    walked = np.linalg.matrix_power(adjacency / degrees[:, None], 8) / np.sqrt(degrees)
    found = Diffusion(nearest, np.ones(nearest.shape, bool), 8).distances(sparse.csr_array(np.eye(300)[::7]))
    np.testing.assert_allclose(found, pdist(walked[::7]), rtol=1e-3)


def test_scikit_learn_may_be_set_to_return_data_frames(points):
    expected = rtd(points[:30], points[:30, :2])
    with sklearn.config_context(transform_output="pandas"):
        assert rtd(points[:30], points[:30, :2]) == expected


@pytest.mark.parametrize("call", [betti_curves, lambda bars: wasserstein_distance(bars, bars)])
def test_a_missing_gudhi_is_named(monkeypatch, call):
    for module in [name for name in sys.modules if name.partition(".")[0] == "gudhi"]:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match="conda-forge gudhi"):
        call([[0, 1], [0, 2]])


def test_many_points_are_served_if_most_edges_can_be_pruned():
    flat = np.random.default_rng(0).normal(size=(200, 2))
    assert bars_by_rank(flat, 3)[0] == bars_by_rank(flat, 1)[0] != []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: persistence_diagrams(np.random.default_rng(0).integers(0, 2, (200, 50)), max_dim=3), "at most 120"),
        (lambda: betti_curves(np.eye(201)), "the most.*is 200"),
        (lambda: betti_curves(np.eye(151), max_dim=2, order="farthest"), "the most.*is 150"),
        (lambda: persistence_diagrams(np.zeros((1001, 1))), "the most.*is 1000"),
        (lambda: rtd(np.eye(301), np.eye(301)), "the most.*is 300"),
        (lambda: betti_curves(np.eye(5), max_dim=4), "max_dim.*to 3"),
        (lambda: betti_curves(np.eye(5), order="random"), "order"),
        (lambda: betti_curves(np.eye(1)), "Too few"),
        (lambda: betti_curves(np.full((5, 2), np.nan)), "NaN"),
        (lambda: betti_curves(np.tri(5), metric="precomputed"), "symmetric"),
        (lambda: rtd(np.eye(5), np.eye(6)), "same cells"),
        (lambda: wasserstein_distance([[0, np.inf]], []), "infinity"),
        (lambda: bottleneck_distance(persistence_diagrams(np.eye(5)), []), "one dimension"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
