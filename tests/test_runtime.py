"""Odd but ordinary places to run in."""

import shutil
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import scgsne
from scgsne._fast.runtime import workers

from .helpers import cells, clusters, map_of, run_python

PRELUDE = """
import anndata, numpy as np, scgsne
points = np.random.default_rng(0).normal(size=(5000, 5))
def embed(_=None):
    return scgsne.GSNE(n_iter=20).fit_transform(points).tobytes()
"""


def passes(script, **options):
    result = run_python("-c", script, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.subprocess
def test_import_is_light_and_a_later_process_compiles_nothing():
    scgsne.GSNE(n_iter=20).fit(np.random.default_rng(0).normal(size=(5000, 5)))
    script = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    import scgsne
    assert not {"gudhi", "matplotlib", "scanpy"} & set(sys.modules)
    exec(sys.argv[1])
    embed()
assert not compiled.buffer
"""
    result = run_python("-c", script, PRELUDE)
    assert result.returncode == 0, result.stderr


def test_two_threads_at_once_and_global_state_left_as_found():
    def state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return numba.get_num_threads(), np.random.get_state()[1].tobytes(), pools, threading.active_count()  # noqa: NPY002

    adata = cells(clusters(5000))
    map_of(adata, n_iter=1)  # loads what it needs
    numba.get_num_threads()  # loads an OpenMP library too
    before = state()
    alone = map_of(adata, n_iter=30, n_jobs=1)
    map_of(adata, n_iter=1, random_state=None, init_pos="random")
    with ThreadPoolExecutor(2) as pool:
        for together in pool.map(lambda n_jobs: map_of(adata, n_iter=30, n_jobs=n_jobs), [2, 1000]):
            np.testing.assert_array_equal(together, alone)
    assert state() == before


@pytest.mark.skipif(sys.platform != "linux", reason="fork is the default on Linux only")
@pytest.mark.subprocess
def test_worker_processes_after_a_first_call():
    script = """
import joblib, multiprocessing
first = embed()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(embed, range(2)) == [first] * 2
assert joblib.Parallel(2)(joblib.delayed(embed)() for _ in range(2)) == [first] * 2
"""
    passes(PRELUDE + script)


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
@pytest.mark.subprocess
def test_one_core_of_a_large_host():
    script = """
import os, threading
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
threading.Thread.start = None
embed()
"""
    passes(PRELUDE + script, env={"NUMBA_NUM_THREADS": "64"})


def test_n_jobs(monkeypatch):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 64)
    assert [workers.resolve_n_jobs(n_jobs) for n_jobs in (3, 100, -1, -2, -100)] == [3, 64, 64, 63, 1]
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        assert workers.resolve_n_jobs(None) == 1
    finally:
        numba.set_num_threads(before)


def copy_of_package(folder):
    return shutil.copytree(
        Path(scgsne.__file__).parent, folder / "scgsne", ignore=shutil.ignore_patterns("__pycache__")
    )


@pytest.mark.subprocess
def test_an_install_with_no_writable_cache(tmp_path):
    # Files where the cache folders would go stop root too, as permissions would not.
    package = copy_of_package(tmp_path)
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "home")
    env = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": blocked}
    result = passes(
        "import anndata, numpy, scgsne; scgsne.tl.gsne(anndata.AnnData(numpy.eye(9)), 0, n_iter=5, tension=0)",
        env=env,
        cwd=tmp_path,
    )
    assert "Set the environment variable NUMBA_CACHE_DIR" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
@pytest.mark.subprocess
def test_a_cache_that_is_full_or_damaged(tmp_path):
    (tmp_path / "sums.py").write_text(
        "from scgsne._fast.runtime.jit import kernel\n"
        "@kernel\ndef inner(x): return x + 1\n@kernel\ndef outer(x): return 2 * inner(x)"
    )
    script, cache = "import sums; print(sums.outer(1), sums.outer(0.5))", tmp_path / "cache"
    options = {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(cache)}}
    full = passes("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); " + script, **options)
    assert full.stdout.strip() == "4 3.0"
    assert full.stderr.count("UserWarning: Numba cannot save to its cache") == 1
    assert not passes(script, **options).stderr
    for path in cache.rglob("*.nbc"):
        path.write_bytes(b"")
    assert "Numba cannot read its cache" in run_python("-c", script, **options).stderr


@pytest.mark.subprocess
def test_a_change_to_a_helper_in_another_file_refreshes_the_cache(tmp_path):
    core = copy_of_package(tmp_path) / "_fast"
    (core / "caller.py").write_text(
        "from .helper import answer\nfrom .runtime.jit import kernel\n@kernel\ndef call(): return answer()"
    )
    script = "from scgsne._fast.caller import call; print(call(), len(call.stats.cache_hits))"
    printed = []
    for answer in (1, 1, 20):
        (core / "helper.py").write_text(f"from .runtime.jit import inline\n@inline\ndef answer(): return {answer}")
        printed.append(passes(script, cwd=tmp_path).stdout.strip())
    assert printed == ["1 0", "1 1", "20 0"]


@pytest.mark.subprocess
def test_ctrl_c_stops_a_run_and_leaves_the_anndata():
    script = """
import os, signal, threading
adata = anndata.AnnData(obsm={"X_pca": points})
scgsne.tl.gsne(adata, n_iter=5, copy=True)
timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
signal.signal(signal.SIGINT, signal.default_int_handler)
timer.start()
try:
    scgsne.tl.gsne(adata, n_iter=10**8)
except KeyboardInterrupt:
    timer.join()
    print(list(adata.obsm), list(adata.uns), threading.active_count())
"""
    assert passes(PRELUDE + script).stdout.strip() == "['X_pca'] [] 1"


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 8)


def test_nested_work_returns_in_order(many_cores):
    with workers.Workers(4) as team:
        found = team.map(lambda row: team.map(lambda column: (row, column), range(row)), range(30))
    assert found == [[(row, column) for column in range(row)] for row in range(30)]


def test_a_caller_that_waits_helps_with_what_a_helper_has_split_up(many_cores):
    outer, inner = (threading.Barrier(2, timeout=60) for _ in range(2))

    def task(item):
        outer.wait()
        return [] if threading.current_thread() is threading.main_thread() else team.map(lambda _: inner.wait(), "ab")

    with workers.Workers(2) as team:
        assert sorted(map(sorted, team.map(task, "ab"))) == [[], [0, 1]]


def test_finished_nested_work_is_freed_while_all_threads_are_busy(many_cores):
    both = threading.Barrier(2, timeout=60)

    def task(item):
        both.wait()
        array = weakref.ref(team.map(np.ones, [1, 2])[0])
        is_freed = array() is None
        both.wait()
        return is_freed

    with workers.Workers(2) as team:
        assert team.map(task, "ab") == [True, True]


@pytest.mark.parametrize("in_helper", [False, True])
def test_an_error_in_either_thread_reaches_the_caller(many_cores, in_helper):
    both_have_begun = threading.Barrier(2, timeout=60)

    def task(item):
        if item < 2:
            both_have_begun.wait()
            if (threading.current_thread() is not threading.main_thread()) == in_helper:
                raise ZeroDivisionError

    with workers.Workers(2) as team:
        with pytest.raises(ZeroDivisionError):
            team.map(task, range(100))
        assert team.map(abs, [-1, -2, -3]) == [1, 2, 3]
