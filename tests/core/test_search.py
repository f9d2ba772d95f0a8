import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from scgsne._fast.neighbors.index import NeighborIndex
from scgsne._fast.neighbors.lists import Lists, nearest_centres
from scgsne._fast.neighbors.search import FOR_A_CHECK, FOR_A_MAP, THOROUGH, nearest_cells, search_lists, widened
from scgsne._fast.neighbors.widening import contacts_of, widen
from scgsne._fast.runtime.workers import Workers

from ..helpers import clusters, real_data


def true_neighbors(points, count, cells=slice(None)):
    lengths, indices = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(points).kneighbors(points[cells])
    return indices[:, 1:].astype(np.int32), np.square(lengths[:, 1:], dtype=np.float32)


def share_found(found, truth):
    return np.mean([len(set(a) & set(b)) for a, b in zip(found, truth, strict=True)]) / truth.shape[1]


@pytest.mark.parametrize(("offset", "n_copies", "count"), [(0, 0, 30), (1e4, 0, 30), (0, 50, 30), (0, 0, 299)])
def test_small_data_are_searched_exactly(points, workers, offset, n_copies, count):
    points[::5] += offset
    points[:n_copies] = points[1]
    indices, squared = nearest_cells(points, count, workers)
    lengths = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    expected = np.sort(lengths, axis=1)[:, :count]
    np.testing.assert_allclose(np.take_along_axis(lengths, indices, axis=1), expected, rtol=2e-3)
    np.testing.assert_allclose(np.sqrt(squared / squared.max()), expected / expected.max(), rtol=2e-3)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()


@pytest.mark.parametrize(("offset", "n_near", "count"), [(0, 3, 12), (1e4, 3, 12), (0, 1, 150)])
def test_a_cell_gets_its_nearest_among_all_that_are_near_its_list(workers, offset, n_near, count):
    points = clusters(4500)
    points[::3] += offset
    lists = Lists(points, n_near, workers)
    indices, squared = search_lists(lists, count, workers)
    cells, near = lists.points[lists.order], lists.near[lists.order]
    for cell in range(0, len(cells), 45):
        lengths = cdist(cells[[cell]], cells, "sqeuclidean")[0]
        lengths[cell] = lengths[(near != near[cell, 0]).all(axis=1)] = np.inf
        expected = np.sort(lengths)[:count]
        np.testing.assert_allclose(squared[cell], expected, rtol=1e-3)
        np.testing.assert_allclose(lengths[indices[cell]][expected < np.inf], expected[expected < np.inf], rtol=1e-3)
    assert np.isinf(squared).any() == (count == 150)  # rows longer than a list are padded


@pytest.mark.parametrize(("n_centres", "least_share"), [(500, 1), (1500, 0.97)])
def test_cells_find_their_nearest_centres_directly_and_through_hubs(workers, n_centres, least_share):
    cells = clusters(4000)[np.random.default_rng(0).permutation(4000)] + np.float32(1e3)
    centres, points = cells[:n_centres], cells[n_centres:]
    truth = np.argsort(cdist(points, centres), axis=1)[:, :3]
    assert share_found(nearest_centres(centres, points, workers, 3), truth) >= least_share


@pytest.mark.parametrize("count", [30, 90])
@pytest.mark.parametrize("farthest", [10, 1e5])
def test_small_populations_are_searched_well_however_far_apart(workers, farthest, count):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(60, 20)) * np.geomspace(1, farthest, 60)[:, None]
    points = (centres[rng.integers(60, size=6000)] + rng.normal(size=(6000, 20))).astype(np.float32)
    truth = np.argsort(cdist(points[::20], points), axis=1)[:, 1 : count + 1]
    assert share_found(nearest_cells(points, count, workers)[0][::20], truth) > 0.97


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [4, 5, 10])
@pytest.mark.parametrize("effort", [THOROUGH, FOR_A_MAP, FOR_A_CHECK])
def test_rare_populations_find_each_other(workers, size, seed, effort):
    rng = np.random.default_rng(seed)
    label = np.r_[10 + np.arange(200) // size, rng.integers(10, size=20_000)]
    points = (rng.normal(0, 4, (label.max() + 1, 30))[label] + rng.normal(size=(len(label), 30))).astype(np.float32)
    indices, squared = nearest_cells(points, 30, workers, effort)
    assert (label[indices[:200, : size - 1]] == label[:200, None]).all()
    found = np.where(squared < np.inf, indices, np.nan)  # a short row ends in padding
    assert (np.diff(np.sort(np.c_[found, np.arange(len(label))]), axis=1) != 0).all()


@pytest.mark.parametrize("name", ["simulated", "bodenmiller_cytof"])
@pytest.mark.parametrize(("effort", "least_share"), [(THOROUGH, 0.95), (FOR_A_MAP, 0.9)])
def test_cytometry(workers, name, effort, least_share):
    rng = np.random.default_rng(0)
    counts = rng.poisson(
        rng.lognormal(1, 2, (8, 24))[rng.integers(8, size=20_000)] * rng.lognormal(0, 0.6, (20_000, 24))
    )
    points = np.arcsinh(counts / 5, dtype=np.float32) if name == "simulated" else real_data(name).X
    indices, _ = nearest_cells(points, 30, workers, effort)
    assert share_found(indices[::100, :14], true_neighbors(points, 14, slice(None, None, 100))[0]) > least_share


@pytest.mark.parametrize("count", [3, 11, 18])
@pytest.mark.parametrize("effort", [FOR_A_MAP, FOR_A_CHECK])
def test_a_rough_search_finds_any_small_number_of_neighbours(workers, effort, count):
    points = np.random.default_rng(0).normal(size=(8000, 6)).astype(np.float32)
    truth = true_neighbors(points, count, slice(None, None, 20))[0]
    indices = nearest_cells(points, count, workers, effort)[0]
    assert indices.shape == (8000, count)
    assert share_found(indices[::20], truth) > 0.95


@pytest.mark.parametrize("width", [4, 9, 14])
def test_a_narrow_graph_is_widened(workers, width):
    points = clusters(2000)
    indices, squared = widened(points, true_neighbors(points, width), 30, workers)
    assert share_found(indices, true_neighbors(points, 30)[0]) > 0.95
    lengths = np.square(points[indices] - points[:, None]).sum(axis=2)
    np.testing.assert_allclose(squared / squared[0, 0], lengths / lengths[0, 0], rtol=1e-3)


@pytest.mark.parametrize("n_cells", [2000, 6000])
def test_ties_do_not_go_to_the_first_rows(workers, n_cells):
    points = np.random.default_rng(0).integers(2, size=(n_cells, 4)).astype(np.float32)
    indices, squared = nearest_cells(points, 30, workers)
    assert not squared.any()
    assert (indices < n_cells / 2).mean() == pytest.approx(0.5, abs=0.05)


def test_copies_do_not_fill_one_list(workers):
    points = clusters(12_000)
    points[:6000] = 0
    assert np.diff(Lists(points, 1, workers).firsts).max() < 1000


def test_a_pass_loses_nothing_by_skipping_old_contacts(workers):
    points = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    rows = true_neighbors(points[:, :8], 12)
    earlier = contacts_of(rows, 12, workers)
    rows = widen(points, rows, earlier, 12, workers)
    quick, whole = contacts_of(rows, 12, workers, earlier), contacts_of(rows, 12, workers)
    assert 0 < quick.n_new.mean() < 0.8 * whole.n_new.mean()
    found, expected = (widen(points, rows, contacts, 12, workers)[1] for contacts in (quick, whole))
    np.testing.assert_array_equal(found, expected)
    assert expected.mean() < 0.99 * rows[1].mean()


@pytest.mark.parametrize(("n_cells", "least_share"), [(7, 1), (3001, 1), (60_000, 0.97)])
def test_an_index_answers_each_query_alone_at_any_thread_count_and_after_pickling(workers, n_cells, least_share):
    points, queries = np.split(clusters(n_cells + 100), [n_cells])
    count = min(n_cells, 15)
    indices, squared = NeighborIndex(points, workers).query(queries, count)
    lengths = cdist(queries, points, "sqeuclidean")
    assert share_found(indices, np.argpartition(lengths, count - 1, axis=1)[:, :count]) >= least_share
    expected = np.take_along_axis(lengths, indices, axis=1)
    np.testing.assert_allclose(squared / squared.max(), expected / expected.max(), rtol=1e-4)
    other = pickle.loads(pickle.dumps(NeighborIndex(points, Workers(1))))
    for row in (0, 57):
        np.testing.assert_array_equal(other.query(queries[[row]], count), (indices[[row]], squared[[row]]))
