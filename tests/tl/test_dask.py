import os
import signal
from collections import Counter
from functools import partial, wraps

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import scgsne
from scgsne._method.projector import Projector

from ..helpers import cells, clusters, embedded, map_of, run_python

POINTS = clusters(6000)
OPTIONS = {"n_landmarks": 600, "n_iter": 100}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture
def on_disk(tmp_path):
    da.from_array(POINTS, (250, 6)).to_zarr(tmp_path / "points.zarr")
    return da.from_zarr(tmp_path / "points.zarr")


def count_arrivals():
    """On a worker: count the projectors that it unpickles."""

    def arrive(self, state):
        Projector.arrivals += 1
        self.__dict__.update(state)

    Projector.arrivals, Projector.__setstate__ = 0, arrive


def note_reader(folder, block):
    with (folder / "readers").open("a") as file:
        file.write(f"{os.getpid()} {len(block)}\n")
    return block


def die_once_placing(marker):
    """On a worker: be killed in the middle of the projection, unless another already was."""
    place, calls = Projector.positions, Counter()

    @wraps(place)  # a bound method travels between workers by its name
    def place_or_die(*arguments):
        calls.update(["place"])
        if calls["place"] == 3:
            try:
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return place(*arguments)

    Projector.positions = place_or_die


@pytest.mark.subprocess
def test_a_cluster_gives_the_bits_of_memory_block_by_block(client, on_disk, tmp_path):
    client.run(count_arrivals)
    adata = cells(on_disk.map_blocks(partial(note_reader, tmp_path), meta=POINTS[:0]))
    scgsne.tl.gsne(adata, **OPTIONS)
    np.testing.assert_array_equal(adata.obsm["X_gsne"], map_of(cells(POINTS), **OPTIONS))
    readers, sizes = np.loadtxt(tmp_path / "readers", int).T
    assert os.getpid() not in readers
    assert sizes.max() == 250
    assert set(client.run(lambda: Projector.arrivals).values()) <= {0, 1}
    assert sum(client.run(lambda: Projector.arrivals).values()) >= 1


@pytest.mark.subprocess
def test_a_killed_worker_changes_nothing(client, on_disk, tmp_path):
    reference, query = embedded(cells(clusters(400))), cells(on_disk)
    client.run(die_once_placing, tmp_path / "killed")
    scgsne.tl.project(query, reference)
    assert (tmp_path / "killed").exists()
    expected = scgsne.tl.project(cells(POINTS), reference, copy=True)
    np.testing.assert_array_equal(query.obsm["X_gsne"], expected.obsm["X_gsne"])
    np.testing.assert_array_equal(query.obs["gsne_distance"], expected.obs["gsne_distance"])


def test_nan_is_counted_across_blocks():
    points = POINTS[:1500].copy()
    points[[700, 1400], 0] = np.nan
    with pytest.raises(scgsne.InputError, match="in 2 cells, the first at row 700"):
        scgsne.tl.gsne(cells(da.from_array(points, (250, -1))), **OPTIONS)


@pytest.mark.subprocess
def test_blocks_are_read_before_distributed_is_imported():
    script = (
        "import dask.array as da; from scgsne._adata.read.blockwise import map_blocks; "
        "print(map_blocks(len, da.ones((4, 2), chunks=2)))"
    )
    assert run_python("-c", script).stdout.strip() == "[2, 2]"
