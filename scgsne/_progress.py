"""Progress bars that appear only on long runs, and keeping a run quiet."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from tqdm import tqdm

_QUIET_SECONDS = 2.0


class ProgressBar(tqdm):
    monitor_interval = 0  # tqdm's watcher thread would outlive the run, and threads make `fork` unsafe
    _all_hidden = False

    def __init__(self, total: int, label: str, *, shown: bool) -> None:
        super().__init__(
            total=total, desc=label, disable=self._all_hidden or not shown, delay=_QUIET_SECONDS, leave=False
        )

    @classmethod
    @contextmanager
    def all_hidden(cls) -> Iterator[None]:
        cls._all_hidden = True
        try:
            yield
        finally:
            cls._all_hidden = False


@contextmanager
def quieted(quiet: bool) -> Iterator[None]:
    """Draw progress only on a terminal, and with `quiet` print nothing."""
    with ExitStack() as stack:
        if quiet or not sys.stderr.isatty():
            stack.enter_context(ProgressBar.all_hidden())
        if quiet:
            stack.enter_context(redirect_stdout(io.StringIO()))
        yield
