import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from scgsne._core.inputs.lists import Lists
from scgsne._core.inputs.refining import nearest_cells, widened
from scgsne._core.inputs.widening import contacts_of, widen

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


def test_rare_populations_find_each_other(workers):
    rng = np.random.default_rng(0)
    label = np.r_[10 + np.arange(200) // 10, rng.integers(10, size=20_000)]
    points = (rng.normal(0, 4, (30, 30))[label] + rng.normal(size=(len(label), 30))).astype(np.float32)
    indices, _ = nearest_cells(points, 30, workers)
    assert (label[indices[:200, :9]] == label[:200, None]).all()
    assert (np.diff(np.sort(np.c_[indices, np.arange(len(label))]), axis=1) > 0).all()


def test_cytometry(workers):
    points = real_data("bodenmiller_cytof").X
    indices, _ = nearest_cells(points, 30, workers)
    assert share_found(indices[::100, :14], true_neighbors(points, 14, slice(None, None, 100))[0]) > 0.95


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
    assert np.diff(Lists(points, 12_000 // 128, 1, workers).firsts).max() < 1000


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
