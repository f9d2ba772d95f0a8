"""The files that scgsne writes: checked before the work, and replaced so that no kill leaves a broken file."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ._errors import InputError

DATA_SUFFIXES = (".h5ad", ".zarr")
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
PAGE_SUFFIXES = (".html", ".htm")


def require_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}.")


def require_destination(path: Path, suffixes: Sequence[str], spared: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or whose writing would harm another."""
    require_suffix(path, suffixes)
    real = path.resolve()
    for other in spared:
        nested = real.is_relative_to(other.resolve()) or other.resolve().is_relative_to(real)
        if nested or (real.exists() and other.exists() and real.samefile(other)):
            raise InputError(f"Writing {path} would change {other}. Choose another path.")
    if real.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it.")
    if real.is_dir() and not (is_zarr(path) and any((real / name).exists() for name in ("zarr.json", ".zgroup"))):
        raise InputError(f"{path} is a folder, and not a zarr store. Choose another path.")
    try:
        tempfile.TemporaryFile(dir=real.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {path.parent}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only once it is whole and on disk."""
    real = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".scgsne-", dir=real.parent) as folder:
        draft, old = Path(folder, f"draft{path.suffix}"), Path(folder, "replaced")
        try:
            yield draft
            for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            if real.exists() and real.is_dir() == draft.is_dir():
                _inherit_access(draft, real)
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        try:
            if draft.is_dir() and real.exists():  # a folder cannot be renamed over another
                real.rename(old)
            draft.replace(real)
        finally:
            if old.exists() and not real.exists():
                old.rename(real)


def is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _inherit_access(draft: Path, old: Path) -> None:
    """Replacing a private file must not publish it."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # only a member of the group may give a file to it
            os.chown(draft, -1, old.stat().st_gid)
    shutil.copymode(old, draft)
