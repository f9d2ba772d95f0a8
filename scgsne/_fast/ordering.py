"""Storing cells so that neighbours lie close in memory, for the cache."""

from functools import reduce

import numpy as np
from scipy import sparse

from .runtime.workers import Workers, blocks
from .sampling import stream

_STEPPED_NEIGHBORS = 8


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Return the stable argsort of 32-bit integers. NumPy has a radix sort only for their 16-bit halves."""
    return np.lexsort([keys.astype(np.uint16), (keys >> 16).astype(np.int16)])


def spatial_order(positions: np.ndarray, workers: Workers) -> np.ndarray:
    """Order cells strip by strip, so that those close on the map, and their mesh nodes, are close in memory."""
    by_height = stable_order(_ordered_bits(positions[:, 0]))
    strips = np.array_split(by_height, max(1, int(len(positions) ** 0.5) // 8))
    return np.concatenate(workers.map(lambda strip: strip[stable_order(_ordered_bits(positions[strip, 1]))], strips))


def _ordered_bits(values: np.ndarray) -> np.ndarray:
    """Return integers that sort as these float32 values do."""
    bits = values.view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def graph_order(neighbors: np.ndarray, workers: Workers) -> np.ndarray:
    """Group cells by the first cell, in a random ranking, within five steps of them; then within three, then one."""
    columns = np.ascontiguousarray(neighbors[:, :_STEPPED_NEIGHBORS].T)
    ranks = [stream(0, "order").permutation(len(neighbors)).astype(np.int32)]
    for _ in range(5):
        ranks.append(reduce(np.minimum, workers.map(ranks[-1].take, list(columns)), ranks[-1]))
    order = stable_order(ranks[1])
    for coarser in ranks[3::2]:
        order = order[stable_order(coarser[order])]
    return order


def inverse(order: np.ndarray) -> np.ndarray:
    place_of = np.empty(len(order), np.int32)
    place_of[order] = np.arange(len(order))
    return place_of


def reordered(graph: sparse.csr_array, order: np.ndarray, workers: Workers) -> sparse.csr_array:
    """Return `graph[order][:, order]`."""
    moved, place_of = graph[order], inverse(order)
    columns = moved.indices
    workers.map(lambda edges: np.copyto(columns[edges], place_of.take(columns[edges])), blocks(len(columns), 2**16))
    return sparse.csr_array((moved.data, columns, moved.indptr), graph.shape)
