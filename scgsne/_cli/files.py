"""Reading through anndata, and writing so that a kill or a full disk leaves no broken file."""

import io
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import anndata
from anndata import AnnData

from .._errors import InputError

DATA_SUFFIXES = (".h5ad", ".zarr")
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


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
    if real.is_dir() and not (_is_zarr(path) and any((real / name).exists() for name in ("zarr.json", ".zgroup"))):
        raise InputError(f"{path} is a folder, and not a zarr store. Choose another path.")
    try:
        tempfile.TemporaryFile(dir=real.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {path.parent}: {error.strerror}.") from error


def read_data(path: Path) -> AnnData:
    try:
        return anndata.read_zarr(path) if _is_zarr(path) else anndata.read_h5ad(path)
    except Exception as error:  # a foreign or truncated file can fail anywhere in the readers
        raise InputError(f"Cannot read {path} as an AnnData: {error}") from error


def write_data(adata: AnnData, path: Path) -> None:
    with _replacing(path) as draft:
        (_write if _is_zarr(path) else _write_in_child)(adata, draft)


def _write(adata: AnnData, path: Path) -> None:
    with anndata.settings.override(allow_write_nullable_strings=True):
        write = adata.write_zarr if _is_zarr(path) else adata.write_h5ad
        write(path, convert_strings_to_categoricals=False)


def _write_in_child(adata: AnnData, path: Path) -> None:
    """HDF5 can crash its process when the disk fills, which would leave the draft behind and say nothing."""
    reasons, report = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=_write_quietly, args=(adata, path, report))
    child.start()
    try:
        child.join()
    finally:
        child.kill()
        child.join()
    if child.exitcode:
        raise OSError(reasons.recv() if reasons.poll() else "the writer died. Is the disk full?")


def _write_quietly(adata: AnnData, path: Path, report: Any) -> None:
    with redirect_stderr(io.StringIO()):  # h5py prints a traceback for every object that it fails to close
        try:
            _write(adata, path)
        except BaseException as error:
            report.send(str(error)[:500])
            os._exit(1)


def write_figure(figure: Any, path: Path) -> None:
    with _replacing(path) as draft:
        figure.savefig(draft, dpi=150, bbox_inches="tight")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only once it is whole and on disk."""
    real = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".scgsne-", dir=real.parent) as folder:
        draft, old = Path(folder, f"draft{path.suffix}"), Path(folder, "replaced")
        try:
            yield draft
            for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        try:
            if draft.is_dir() and real.exists():  # a folder cannot be renamed over another
                real.rename(old)
            draft.replace(real)
        finally:
            if old.exists() and not real.exists():
                old.rename(real)


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"
