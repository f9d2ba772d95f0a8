"""How every kernel is compiled."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from ..._errors import warn

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops vectorise. NaN and infinity keep their meaning, so a diverging run is seen.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_OPTIONS["no_cfunc_wrapper"] = True  # no C code calls a kernel, and the wrapper takes time to compile
_uncached: list[str] = []


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL so that `Workers` can run it on many threads."""
    # Numba names a cache file after the function, and checks only that function's own source file.
    function.__qualname__ += f"_{_source_digest()}"
    try:
        cached = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no folder to write to
        _uncached.append(function.__name__)
        return cast(Function, numba.njit(**_OPTIONS)(function))
    cached.compile = partial(_compile_despite_cache, cached.compile)
    return cast(Function, cached)


def _compile_despite_cache(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Numba keeps a kernel before it saves it, so after a failure to save, as on a full disk, asking again succeeds."""
    try:
        return compile_for(signature)
    except (OSError, EOFError, UnpicklingError) as failure:
        reason = getattr(failure, "strerror", None) or str(failure)
    try:
        compiled = compile_for(signature)
    except (OSError, EOFError, UnpicklingError) as error:
        raise OSError(f"Numba cannot read its cache ({reason}). Set NUMBA_CACHE_DIR to a new folder.") from error
    _warn_once(
        f"Numba cannot save to its cache ({reason}), so scgsne compiles its kernels in every process. "
        "Set the environment variable NUMBA_CACHE_DIR to a folder with room."
    )
    return compiled


_warn_once = cache(warn)


@cache
def _source_digest() -> str:
    """Changes with any file that a kernel could take a helper, a constant or a compiler option from."""
    package = Path(__file__).parents[2]
    sources = sorted(
        path for part in ("_fast/**/*.py", "_method/**/*.py", "_regimes.py") for path in package.glob(part)
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def inline(function: Function) -> Function:
    """Compile a helper once, for LLVM to inline. Numba's own inlining would compile it again at every call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def warn_if_uncached() -> None:
    if _uncached:
        _uncached.clear()
        warn(
            "Numba has no writable cache folder, so scgsne compiles its kernels in every process. "
            "Set the environment variable NUMBA_CACHE_DIR to a writable folder."
        )
