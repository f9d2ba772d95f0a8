"""Random cells, and random pairs of them."""

import numpy as np


def sample_cells(n_cells: int, size: int, seed: int) -> np.ndarray:
    """Return up to `size` distinct cells in random order."""
    return np.random.default_rng(seed).choice(n_cells, min(size, n_cells), replace=False)


def random_pairs(n_cells: int, n_pairs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw pairs of distinct cells, with every cell first equally often."""
    first = np.arange(n_pairs) * n_cells // n_pairs
    return first, (first + rng.integers(1, n_cells, n_pairs)) % n_cells
