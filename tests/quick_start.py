"""Importing this saves a test run, or a tutorial's run in CI, minutes that have nothing to do with scgsne.

umap and pynndescent compile dozens of functions as they are imported, few of which scanpy calls. Without their
declared signatures, each is compiled when it is first called. For small data, compiling them for threads, as
scanpy does its own too, takes far longer than it saves.
"""

import gc
from importlib import import_module
from unittest.mock import patch

import numba

_njit = numba.njit


def _njit_on_first_call(*arguments, **options):
    if options.pop("parallel", False):
        options["cache"] = False  # or other programs would load the serial code
    is_signature = arguments and isinstance(arguments[0], str | list | numba.core.typing.Signature)
    return _njit(**options) if is_signature else _njit(*arguments, **options)


gc.set_threshold(50_000)  # compiling makes many objects, and each full collection walks all of scanpy's stack
with patch.object(numba, "njit", _njit_on_first_call):
    import_module("umap")
    import_module("scanpy")
