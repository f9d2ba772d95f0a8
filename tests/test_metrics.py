import numpy as np
import pytest

from scgsne import InputError
from scgsne.metrics import distance_correlation, neighbor_recall

from . import oracle
from .helpers import clusters


@pytest.mark.parametrize("k", [1, 10, 25])
def test_recall(points, k):
    expected = oracle.recall(points, points[:, :2], k)
    np.testing.assert_array_equal(neighbor_recall(points, points[:, :2], k, per_cell=True), expected)
    assert neighbor_recall(points, points[:, :2], k) == pytest.approx(expected.mean())


def test_correlation(points):
    assert distance_correlation(points, points[:, :2]) == pytest.approx(oracle.correlation(points, points[:, :2]))
    assert np.isnan(distance_correlation(points, 0 * points))


def test_samples_estimate_the_whole():
    points = clusters(1500)
    flat = points[:, :2]
    assert neighbor_recall(points, flat, sample_size=500) == pytest.approx(oracle.recall(points, flat).mean(), abs=0.02)
    assert distance_correlation(points, flat, sample_size=500) == pytest.approx(
        oracle.correlation(points, flat), abs=0.03
    )


def test_refusals(points):
    with pytest.raises(InputError, match="same cells"):
        neighbor_recall(points, points[1:])
    with pytest.raises(InputError, match="`k`"):
        neighbor_recall(points[:5], points[:5])
    with pytest.raises(InputError, match="NaN"):
        distance_correlation(points, points * np.nan)
