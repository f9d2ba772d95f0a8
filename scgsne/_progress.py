"""Progress bars that appear only on long runs that someone can watch, and keeping a run quiet."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from tqdm import tqdm

_QUIET_SECONDS = 2.0
_NOTEBOOKS = ("ipykernel", "marimo")  # the packages whose streams end in a notebook's cell


class ProgressBar(tqdm):
    monitor_interval = 0  # tqdm's watcher thread would outlive the run, and threads make `fork` unsafe
    _all_hidden = False

    def __init__(self, total: int, label: str, *, shown: bool) -> None:
        is_drawn = shown and not self._all_hidden and _is_watched(sys.stderr)
        super().__init__(total=total, desc=label, disable=not is_drawn, delay=_QUIET_SECONDS, leave=False)

    @classmethod
    @contextmanager
    def all_hidden(cls) -> Iterator[None]:
        cls._all_hidden = True
        try:
            yield
        finally:
            cls._all_hidden = False


def _is_watched(stream: object) -> bool:
    """False for a file or a pipe, which would keep every state of the bar."""
    in_notebook = any(kind.__module__.partition(".")[0] in _NOTEBOOKS for kind in type(stream).__mro__)
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())


@contextmanager
def quieted(quiet: bool) -> Iterator[None]:
    """With `quiet`, draw no progress and print nothing."""
    with ExitStack() as stack:
        if quiet:
            stack.enter_context(ProgressBar.all_hidden())
            stack.enter_context(redirect_stdout(io.StringIO()))
        yield
