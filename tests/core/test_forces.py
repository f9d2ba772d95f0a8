from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import BSpline
from sklearn.manifold import TSNE

import scgsne
from scgsne import _regimes as regimes
from scgsne._fast.layout import Layout
from scgsne._fast.mesh.cauchy import SPACING, CauchySolver
from scgsne._fast.mesh.grid import spline, spline_slope
from scgsne._method.inputs.long_distances import LongDistances
from scgsne._method.inputs.neighbors import find_neighbors
from scgsne._method.inputs.preparation import Preparation
from scgsne._method.inputs.start import Start
from scgsne._method.optimize.descent import forces_of
from scgsne._method.problem import Graph, Problem
from scgsne._method.recipe import recipe_for
from scgsne._method.settings import Settings
from scgsne._method.terms.attraction import EdgePull
from scgsne._method.terms.global_attraction import PullToCentre
from scgsne._method.terms.global_repulsion import NODES, FastGlobalRepulsion
from scgsne._method.terms.pressure import Push
from scgsne._method.terms.repulsion import EverySecondIteration, MeshRepulsion, TreeRepulsion
from scgsne._method.terms.term import Iteration

from .. import oracle
from ..helpers import BARE, assert_good_map, clusters

PUBLISHED = {"rescale": False, "clip_quantile": None, "method": "exact"}


def evaluate(forces, positions, workers, floor=1.0, iteration=0):
    now, gradient = Iteration(iteration, Layout.of(positions), floor), np.zeros_like(positions)
    for force in forces if isinstance(forces, list) else [forces]:
        work = force.at(now)
        workers.run(work.tasks)
        work.add_to(gradient, slice(0, len(positions)))
    return gradient


def last_stage(lam=1, settings=None, n_cells=100, **changes):
    return replace(recipe_for(lam, settings or Settings(), n_cells, "pca").stages[-1], **changes)


def exact_gradient(points, positions, workers, lam, floor=1.0, exaggeration=1.0):
    settings = Settings.checked({"perplexity": 5, "n_components": positions.shape[1], **PUBLISHED})
    graph = Graph.of(find_neighbors(points, settings, workers), settings, workers)
    problem = Problem.build(points, graph, Start("pca"), settings, workers)
    stage = last_stage(lam, settings, len(points), exaggeration=exaggeration)
    return evaluate(forces_of(problem, stage, workers), positions, workers, floor)


@pytest.fixture(scope="module")
def real_map():
    import scanpy as sc

    points = sc.datasets.pbmc68k_reduced().obsm["X_pca"]
    positions = scgsne.GSNE(**BARE).fit_transform(points)
    return points, positions, oracle.forces(0, oracle.prepared(points), positions)


@pytest.mark.parametrize("n_components", [2, 3])
@pytest.mark.parametrize(("lam", "floor"), [(0, 1), (1, 1), (5, 1), (5, 0.1), (10, 30)])
def test_exact_gradient_is_the_slope_of_the_cost(workers, lam, floor, n_components):
    points = clusters(25, 6)
    positions = np.random.default_rng(1).normal(0, 2, (25, n_components)).astype(np.float32)
    p = oracle.affinities(points, 5)
    expected = oracle.slope(lambda y: np.dot(oracle.costs(p, points, y, floor), (1, lam)), positions.astype(float))
    assert oracle.relative_error(exact_gradient(points, positions, workers, lam, floor), expected) < 1e-5


def test_exaggeration_multiplies_only_the_attraction(workers):
    points, positions = clusters(40, 6), clusters(40, 2, seed=1)
    plain, exaggerated = (exact_gradient(points, positions, workers, 5, exaggeration=factor) for factor in (1, 4))
    attraction = oracle.forces(oracle.affinities(points, 5), points, positions)["attraction"]
    assert oracle.relative_error(exaggerated - plain, 3 * attraction) < 1e-5


def test_lam_zero_has_the_cost_of_scikit_learns_tsne():
    points = clusters(120)
    tsne = TSNE(perplexity=10, method="exact", random_state=0).fit(points)
    ours = scgsne.GSNE(0, perplexity=10, init=tsne.embedding_, n_iter=1, learning_rate=1e-20, **PUBLISHED).fit(points)
    assert ours.cost_ == pytest.approx(tsne.kl_divergence_, rel=1e-3)


def test_sparse_attraction_is_exact(real_map, workers):
    points, positions, _ = real_map
    p = oracle.affinities(points, 7, 14)
    problem = SimpleNamespace(affinities=sparse.csr_array(p.astype(np.float32)), overlaps=None, order=np.arange(len(p)))
    found = evaluate(EdgePull(problem, last_stage(exaggeration=1), workers), positions, workers)
    assert oracle.relative_error(found, oracle.forces(p, points, positions)["attraction"]) < 1e-5


def test_closed_form_global_attraction_is_exact(real_map, workers):
    _, positions, expected = real_map
    found = evaluate(PullToCentre(1), positions, workers)
    assert oracle.relative_error(found, expected["global attraction"]) < 1e-5


@pytest.mark.parametrize(("helper", "derivative"), [(spline, 0), (spline_slope, 1)])
def test_spline_weights_are_the_cubic_b_spline(helper, derivative):
    basis, weights = BSpline.basis_element(range(-2, 3)), numba.njit(lambda t: [helper(t)[k] for k in range(4)])
    for t in np.float32([0, 0.2, 0.5, 0.999]):
        np.testing.assert_allclose(weights(t), basis(t - np.arange(-1, 3), nu=derivative), atol=1e-6)


def test_mesh_repulsion_converges(real_map, workers):
    _, positions, expected = real_map
    bounds = {1.0: 0.35, SPACING: 0.15, 0.35: 0.02, 0.2: 0.003}
    errors = [
        oracle.relative_error(evaluate(MeshRepulsion(workers, spacing), positions, workers), expected["repulsion"])
        for spacing in bounds
    ]
    np.testing.assert_array_less(errors, list(bounds.values()))
    assert all(coarse > 1.5 * fine for coarse, fine in pairwise(errors))


@pytest.mark.parametrize("scale", [1e-4, 0.05, 1])
def test_mesh_normalizer(real_map, workers, scale):
    positions = real_map[1] * np.float32(scale)
    field = CauchySolver(workers).solve(Layout.of(positions))
    assert field.normalizer == pytest.approx((1 / (1 + oracle.squared(positions))).sum() - len(positions), rel=0.01)


def test_one_far_cell_cannot_blow_up_the_mesh(real_map, workers):
    positions = real_map[1].copy()
    positions[0] = 1e6
    assert np.isfinite(evaluate(MeshRepulsion(workers), positions, workers)).all()
    assert max(CauchySolver(workers).solve(Layout.of(positions)).mesh.shape) <= 1152


@pytest.mark.parametrize(
    ("extent", "turn", "sources"), [(50, 0, [0, 0, 2, 2]), (50, 1, [0, 1, 1, 3]), (5, 0, [0, 1, 2, 3])]
)
def test_only_a_grown_map_uses_one_force_for_two_iterations(workers, extent, turn, sources):
    maps = np.random.default_rng(0).uniform(0, extent, (4, 100, 2)).astype(np.float32)
    force = EverySecondIteration(MeshRepulsion(workers), turn)
    for iteration, source in enumerate(sources):
        expected = evaluate(MeshRepulsion(workers), maps[source], workers)
        np.testing.assert_array_equal(evaluate(force, maps[iteration], workers, iteration=iteration), expected)


def global_error(points, positions, expected, workers, *, nodes, floor=1.0, **options):
    long_distances = LongDistances(points, Preparation.fit(points, Settings(), workers), workers, **options)
    order = np.random.default_rng(0).permutation(len(points))
    force = FastGlobalRepulsion(long_distances, order, last_stage(), workers, nodes)
    return oracle.relative_error(evaluate(force, positions[order], workers, floor), expected["global repulsion"][order])


def test_mesh_global_repulsion_converges(real_map, workers):
    bounds = {32: 0.04, 64: 0.015, 128: 0.006, 256: 0.001}
    errors = [global_error(*real_map, workers, nodes=nodes, n_leading=50) for nodes in bounds]
    np.testing.assert_array_less(errors, list(bounds.values()))
    assert all(coarse > 1.5 * fine for coarse, fine in pairwise(errors))


def test_mesh_global_repulsion_as_shipped(real_map, workers):
    assert global_error(*real_map, workers, nodes=NODES) < 0.035


def test_folding_the_trailing_components_costs_little(real_map, workers):
    points, positions, _ = real_map
    expected = oracle.forces(0, oracle.prepared(points), positions, floor=200)
    assert global_error(points, positions, expected, workers, nodes=32, floor=200) < 0.01


def test_global_repulsion_adds_up_over_blocks_of_cells(real_map, workers):
    points, positions, _ = real_map
    once = oracle.forces(0, oracle.prepared(points), positions, floor=200)["global repulsion"]
    expected = {"global repulsion": np.tile(once, (20, 1)) / 20}
    copies = np.tile(points, (20, 1)), np.tile(positions, (20, 1))
    assert global_error(*copies, expected, workers, nodes=32, floor=200) < 0.01


@pytest.mark.parametrize("n_components", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"exaggeration": 1}, {"density": 8}, {"anchor_weight": 10}],
    ids=str,
)
def test_the_gradient_is_the_slope_of_the_whole_cost(monkeypatch, workers, n_components, options):
    monkeypatch.setattr(regimes, "TAUT_CELLS", 60)
    points = clusters(60, 6).astype(np.float64)
    centres = np.tile(points.reshape(-1, 5, 6).mean(axis=0), (12, 1))
    positions = (1.5 * points + 1.5 * centres)[:, :n_components].astype(np.float32)  # here T is near its budget
    old = 0.1 * positions + 7 + np.random.default_rng(0).normal(0, 0.4, positions.shape)
    old[::3] = np.nan
    settings = Settings(n_components=n_components, n_neighbors=8, perplexity=4, pressure=0, **options)
    graph = Graph.of(find_neighbors(points, settings, workers), settings, workers)
    problem = Problem.build(points, graph, Start("pca", anchors=old), settings, workers)
    p = oracle.affinities(points, 4, 8)
    target = oracle.prepared(oracle.denoised(p, points))

    def addition(y):
        if settings.density:
            return settings.density * oracle.density(p, points, y)
        return settings.anchor_weight * oracle.anchor(old, y) if settings.anchor_weight else 0

    def tension(y):
        return oracle.tension(p, y)

    def plain(y):
        attraction = (p * np.log1p(oracle.squared(y))).sum()
        return np.dot(oracle.costs(p, target, y, 30), (1, 5)) + (stage.exaggeration - 1) * attraction

    stage = last_stage(5, settings, 60, learning_rate=1e-3)
    found = evaluate(forces_of(problem, stage, workers), positions, workers, 30)
    parts = [oracle.slope(function, positions.astype(float), 1e-3) for function in (plain, tension, addition)]
    assert all(np.linalg.norm(part) > 0.1 * np.linalg.norm(sum(parts)) for part in parts if part.any())
    assert oracle.relative_error(found, sum(parts)) < 0.001


@pytest.mark.parametrize("n_components", [2, 3])
def test_pressure_is_the_slope_of_its_cost(workers, n_components):
    positions = clusters(150, n_components, seed=1) + np.float32(30)
    stage = last_stage(n_cells=150, pressure=0.3, dot=0.1, learning_rate=1e-3)
    expected = oracle.slope(lambda y: 0.3 * oracle.crowding(y, 0.1), positions.astype(float))
    found = evaluate(Push(stage, workers), positions, workers)
    assert oracle.relative_error(found, expected) < 0.1
    assert abs(np.vdot(found, positions - positions.mean(axis=0))) < 1e-4  # it neither swells nor shrinks the map


@pytest.fixture(scope="module")
def real_3d_map(real_map):
    points = real_map[0]
    positions = scgsne.GSNE(n_components=3, exaggeration=1, pressure=0).fit_transform(points)
    return points, positions, oracle.forces(0, oracle.prepared(points), positions)


@pytest.mark.parametrize(("options", "bound"), [({"n_rough": 1}, 0.04), ({}, 0.01), ({"opening": 0}, 1e-5)])
def test_tree_repulsion(real_3d_map, workers, options, bound):
    _, positions, expected = real_3d_map
    found = evaluate(TreeRepulsion(workers, **options), positions, workers)
    assert oracle.relative_error(found, expected["repulsion"]) < bound


def test_tree_repulsion_among_coincident_and_far_cells(real_3d_map, workers):
    positions = real_3d_map[1].copy()
    positions[:300], positions[-1] = positions[0], 1e4
    expected = oracle.forces(0, positions, positions)["repulsion"]
    assert oracle.relative_error(evaluate(TreeRepulsion(workers), positions, workers), expected) < 0.02


def test_global_repulsion_in_three_dimensions(real_3d_map, workers):
    assert global_error(*real_3d_map, workers, nodes=NODES) < 0.04


@pytest.mark.parametrize("n_axes", [2, 3])
def test_prefetching_on_a_large_map_changes_no_pull(workers, n_axes):
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(regimes.CACHED_CELLS + 1, n_axes)).astype(np.float32)
    affinities = sparse.random_array((100, 100), density=0.2, format="csr", dtype=np.float32, rng=rng)
    overlaps = rng.integers(256, size=affinities.nnz, dtype=np.uint8)
    problem = SimpleNamespace(affinities=affinities, overlaps=overlaps, order=np.arange(100))
    force = EdgePull(problem, last_stage(tension=1000), workers)
    few, found = Layout.of(positions[:100]), []
    for layout in (few, replace(few, positions=positions)):
        pulls, (task,) = force._walk(layout)
        task()
        found.append(pulls[:, :100])
    assert found[0].any(axis=(1, 2)).all()
    np.testing.assert_allclose(*found, rtol=1e-6)


@pytest.mark.parametrize("n_components", [2, 3])
def test_all_fast_forces_together_are_the_exact_ones_at_full_tension(workers, n_components):
    points, settings = clusters(regimes.TAUT_CELLS + 500), Settings(n_components=n_components)
    positions = scgsne.GSNE(n_components=n_components).fit_transform(points)
    positions += np.random.default_rng(0).normal(0, 0.02 * positions.std(), positions.shape)  # or the forces cancel
    graph = Graph.of(find_neighbors(points, settings, workers), settings, workers)
    problem, floor = Problem.build(points, graph, Start("pca"), settings, workers), 0.3 * positions.var()
    stage, order = last_stage(5, settings, len(points), n_rough=0), np.random.default_rng(0).permutation(len(points))
    assert stage.sums != "all pairs"
    exact, slack = (
        evaluate(
            forces_of(problem, replace(stage, sums="all pairs", tension=weight), workers), positions, workers, floor
        )
        for weight in (stage.tension, 0)
    )
    fast = evaluate(forces_of(problem.in_order(order), stage, workers), positions[order], workers, floor)
    assert oracle.relative_error(slack, exact) > 0.1
    assert oracle.relative_error(fast, exact[order]) < 0.05


def test_half_precision_serves_sampled_pairs_and_a_sketch(monkeypatch, workers):
    points = clusters(600).astype(np.float64)
    preparation = Preparation.fit(points, Settings(), workers)
    monkeypatch.setattr(regimes, "FULL_PRECISION_CELLS", 599)
    halved, (first, second) = LongDistances(points, preparation, workers), np.triu_indices(600, 1)
    expected = oracle.normalized(1 + oracle.squared(oracle.prepared(points))) * 600 * 599
    assert 1e-5 < oracle.relative_error(halved.pair_weights(first, second), expected[first, second]) < 1e-3
    some = np.arange(0, 600, 3)
    found = oracle.normalized(halved.among(some).weight_matrix(workers))
    assert oracle.relative_error(found, oracle.normalized(expected[np.ix_(some, some)])) < 1e-3
    assert_good_map(points, scgsne.GSNE(method="fft").fit_transform(points), recall=0.5)
