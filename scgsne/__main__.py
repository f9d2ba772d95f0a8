"""`scgsne IN.h5ad -o OUT.h5ad`, or the demo."""

import signal
import sys
import warnings
from collections.abc import Sequence

from ._cli.arguments import parse_arguments
from ._cli.demo import run_demo
from ._cli.embed import embed_file
from ._errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that partial files are removed
    try:
        with warnings.catch_warnings(record=True) as caught:  # held back, so that a mistake is one line
            warnings.simplefilter("default", UserWarning)
            arguments = parse_arguments(argv)
            (run_demo if arguments.input is None else embed_file)(arguments)
    except (InputError, OSError, MemoryError) as error:
        _report("error", str(error) or "Out of memory.")
        return 2
    except KeyboardInterrupt:
        _report("error", "Interrupted.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
    for warning in caught:
        _report("warning", warning.message)
    return 0


def _report(level: str, message: object) -> None:
    print(f"scgsne: {level}: {' '.join(str(message).split())}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
