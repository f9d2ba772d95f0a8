"""Random cells, and random pairs of them."""

import numpy as np


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Return random numbers that no other purpose shares, so that a score never picks the cells that a fit did."""
    return np.random.default_rng([seed, *purpose.encode()])


def sample_cells(n_cells: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `size` distinct cells in random order."""
    return rng.choice(n_cells, min(size, n_cells), replace=False)


def random_pairs(n_cells: int, n_pairs: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw pairs of distinct cells, with every cell first about equally often."""
    first = np.sort(np.resize(sample_cells(n_cells, n_pairs, rng), n_pairs))
    return first, (first + rng.integers(1, n_cells, n_pairs)) % n_cells
