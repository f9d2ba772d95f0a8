"""The files that scgsne writes: checked before the work, and replaced so that no kill leaves a broken file."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ._errors import InputError

DATA_SUFFIXES = (".h5ad", ".zarr")
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
PAGE_SUFFIXES = (".html", ".htm")
TABLE_SUFFIXES = (".csv",)


def require_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}.")


def require_destination(path: Path, suffixes: Sequence[str], spared: Sequence[Path], *, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or whose writing would harm another."""
    require_suffix(path, suffixes)
    real = path.resolve()
    for other in spared:
        if _lies_in(real, other.resolve()) or _lies_in(other.resolve(), real):
            raise InputError(f"Writing {path} would change {other}. Choose another path.")
    if real.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it.")
    if real.is_dir() and not (is_zarr(path) and any((real / name).exists() for name in ("zarr.json", ".zgroup"))):
        raise InputError(f"{path} is a folder, and not a zarr store. Choose another path.")
    try:
        _new_folder(real).rmdir()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {path.parent}: {error.strerror}.") from error


@contextmanager
def trial_folder(beside: Path) -> Iterator[Path]:
    """Yield an empty folder on the disk that `beside` will be written to."""
    folder = _new_folder(beside.resolve())
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only once it is whole and on disk.

    Windows replaces no file that a program holds open. The finished draft is then kept, and the error says where.
    """
    real = path.resolve()
    folder = _new_folder(real)
    draft, old, is_needed = folder / f"draft{path.suffix}", folder / "replaced", False
    try:
        try:
            yield draft
            for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        try:
            _swap(draft, real, old)
        except OSError as error:
            with suppress(OSError):
                draft = draft.rename(free_name(real))
            is_needed = draft.parent == folder or old.exists()
            raise OSError(
                f"Cannot replace {path}: {error.strerror or error}. Is it open in another program? "
                f"The new file is whole, and is kept as {draft}."
            ) from error
    finally:
        if not is_needed:
            shutil.rmtree(folder, ignore_errors=True)


def free_name(path: Path) -> Path:
    """Return `path`, or the first of `name_2`, `name_3` and so on that nothing has."""
    numbered = (path.with_stem(f"{path.stem}_{number}") if number > 1 else path for number in count(1))
    return next(name for name in numbered if not os.path.lexists(name))


def is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _lies_in(path: Path, other: Path) -> bool:
    """The disk is asked too, since it may take two spellings for one name."""
    return any(
        place == other or (place.exists() and other.exists() and place.samefile(other))
        for place in (path, *path.parents)
    )


def _new_folder(beside: Path) -> Path:
    """Not by `tempfile`. On Windows it retries without end in a folder that it may not write to (CPython issue 66305),
    and what is made in its folders stays closed to all but the owner after it is moved out.
    """
    folder = beside.with_name(f".scgsne-{secrets.token_hex(4)}")
    folder.mkdir()
    if beside.exists():  # it may be private, and then so must its draft be
        with suppress(OSError):  # a disk without permissions
            folder.chmod(folder.stat().st_mode & ~0o077)
    return folder


def _swap(draft: Path, real: Path, old: Path) -> None:
    if real.exists() and real.is_dir() == draft.is_dir():
        _inherit_access(draft, real)
    try:
        if draft.is_dir() and real.exists():  # a folder cannot be renamed over another
            real.rename(old)
        draft.replace(real)
    finally:
        if old.exists() and not real.exists():
            old.rename(real)


def _inherit_access(draft: Path, old: Path) -> None:
    """Replacing a private file must not publish it."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # only a member of the group may give a file to it
            os.chown(draft, -1, old.stat().st_gid)
    shutil.copymode(old, draft)
