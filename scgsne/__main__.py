"""`scgsne IN.h5ad -o OUT.h5ad`, or the demo."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ._errors import InputError

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    with _on_stop(_leave_at_once):  # the imports take seconds, and a library may not survive an exception in them
        from ._cli.arguments import in_flags, parse_arguments
        from ._cli.demo import run_demo
        from ._cli.embed import embed_file
        from ._cli.project import project_file
        from ._progress import quieted

    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no letter for a group named "γδ T"
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # A signal becomes an exception, so that drafts are removed. Warnings wait, so that a mistake is one line.
        with _on_stop(signal.default_int_handler), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", UserWarning)
            arguments = parse_arguments(argv)
            with quieted(arguments.quiet):
                run = embed_file if arguments.reference is None else project_file
                (run_demo if arguments.input is None else run)(arguments)
    except KeyboardInterrupt:
        _report("error", "Interrupted.")
        return _INTERRUPTED
    except Exception as error:
        _report("error", in_flags(_describe(error)))
        return 2
    for warning in caught:
        _report("warning", in_flags(str(warning.message)))
    return 0


@contextmanager
def _on_stop(handler: Callable[..., Any]) -> Iterator[None]:
    heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _leave_at_once(*_: object) -> None:
    _report("error", "Interrupted.")
    os._exit(_INTERRUPTED)


def _describe(error: Exception) -> str:
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return f"Unexpected {type(error).__name__}: {error}. The same call from Python shows where it arose."


def _report(level: str, message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(f"scgsne: {level}: {' '.join(message.split())}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
