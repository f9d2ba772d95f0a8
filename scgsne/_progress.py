"""Progress bars that appear only on long runs."""

from tqdm import tqdm

_QUIET_SECONDS = 2.0


class ProgressBar(tqdm):
    monitor_interval = 0  # tqdm's watcher thread would outlive the run, and threads make `fork` unsafe

    def __init__(self, total: int, label: str, *, shown: bool) -> None:
        super().__init__(total=total, desc=label, disable=not shown, delay=_QUIET_SECONDS, leave=False)
