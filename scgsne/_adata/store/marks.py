"""A set of a map's positions in a byte a cell, by which any of its cells are known again, in any order.

It is a Bloom filter with one hash. A position that we did not write passes for one of ours at most once in eight times,
and a map of them never does. Mirroring a map, or swapping its axes, does not change its marks.
"""

import numpy as np

_FEWEST_BYTES, _COMPARED_CELLS = 256, 1000
_LEAST_SHARE = 0.9  # a map stays ours when a few cells are moved by hand
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio. Stored files depend on every step of the hash.


def marks_of(positions: np.ndarray) -> np.ndarray:
    is_set = np.zeros(8 * max(len(positions), _FEWEST_BYTES), bool)
    is_set[_slots(positions, len(is_set))] = True
    return np.packbits(is_set)


def bears(positions: np.ndarray, marks: np.ndarray) -> bool:
    """True if these cells lie where the marked map had cells."""
    slots = _slots(positions[:: len(positions) // _COMPARED_CELLS + 1], 8 * len(marks))
    return bool(np.unpackbits(np.asarray(marks, np.uint8))[slots].sum() >= _LEAST_SHARE * len(slots))


def _slots(positions: np.ndarray, n_slots: int) -> np.ndarray:
    bits = np.abs(positions).astype(np.float32).view(np.uint32).astype(np.uint64) * _MIXER
    mixed = ((bits ^ (bits >> np.uint64(32))) * _MIXER).sum(axis=1, dtype=np.uint64)
    return ((mixed >> np.uint64(24)) % np.uint64(n_slots)).astype(np.int64)
