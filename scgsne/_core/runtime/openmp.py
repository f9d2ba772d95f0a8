"""Faiss's threads.

Faiss is imported only inside the functions that need it, since its OpenMP can clash with PyTorch's on macOS.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LIMIT_IS_SHARED = sys.platform == "win32"  # elsewhere each thread has its own OpenMP thread limit


class _Searches:
    """How many threads are inside Faiss, and its thread limit before the first of them."""

    lock = threading.Lock()
    count = 0
    limit_before = 1


@contextmanager
def serial_faiss() -> Iterator[None]:
    """Keep Faiss on the calling thread: an OpenMP team would ignore `n_jobs` and hang a forked child."""
    import faiss

    with _Searches.lock:
        before = faiss.omp_get_max_threads()
        if not _Searches.count:
            _Searches.limit_before = before
        _Searches.count += 1
        faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        with _Searches.lock:
            _Searches.count -= 1
            if not _LIMIT_IS_SHARED:
                faiss.omp_set_num_threads(before)
            elif not _Searches.count:
                faiss.omp_set_num_threads(_Searches.limit_before)
