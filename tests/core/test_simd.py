import numba
import numpy as np
import pytest

from scgsne._fast.runtime.jit import kernel
from scgsne._fast.runtime.simd import eight, four, load_eight, load_four, store, take_rows, total


def sums(points, like, indices, weights, levels, start):
    x, y, z = take_rows(points, indices, start, like)
    kept = load_eight(weights, start)
    ratio = (x - eight(3)) / (load_eight(levels, start) + eight(1))
    return total(kept * ratio), total(kept * y), total(kept * z)


compiled = kernel(sums)


@pytest.mark.parametrize("start", [0, 3, 12])
@pytest.mark.parametrize("n_axes", [2, 3])
def test_eight_lanes_agree_with_numpy(start, n_axes):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(9, n_axes)).astype(np.float32), rng.random(20, np.float32)
    indices, levels = rng.integers(9, size=20, dtype=np.uint32), rng.integers(256, size=20, dtype=np.uint8)
    kept = np.arange(start, start + 8)
    x, y, z = np.pad(points, ((0, 0), (0, 3 - n_axes)))[indices[kept]].T
    expected = [weights[kept] @ values for values in ((x - 3) / (levels[kept] + 1.0), y, z)]
    found = compiled(points, (0,) * n_axes, indices, weights, levels, start)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_four_lanes_are_read_written_and_indexed():
    def double_and_shift(grid, shifts):
        store(grid, (1, 2), four(2) * load_four(grid, (0, 1)) + four(shifts))
        return load_four(grid, (1, 2))[3]

    grid = np.arange(12, dtype=np.float32).reshape(2, 6)
    assert numba.njit(double_and_shift)(grid, tuple(np.float32([0, 10, 20, 30]))) == 38
    assert grid.tolist() == [[0, 1, 2, 3, 4, 5], [6, 7, 2, 14, 26, 38]]
