"""Reading and writing the data through anndata."""

import errno
import io
import multiprocessing
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast
from unicodedata import normalize

import anndata
import h5py
import pandas as pd
import zarr
from anndata import AnnData

from .._adata.read.catalog import Catalog
from .._destinations import free_name, is_zarr, replacing, trial_folder
from .._errors import InputError, warn


def read_data(path: Path) -> AnnData:
    with _reading(path):
        return anndata.read_zarr(path) if is_zarr(path) else anndata.read_h5ad(path)


def read_map(path: Path, basis: str | None, usual_key: str) -> pd.DataFrame:
    """Return a map by cell name: the one named, else `usual_key`, the g-SNE map or the only one. No matrix is read."""
    with _reading(path), nullcontext(zarr.open_group(path, mode="r")) if is_zarr(path) else h5py.File(path) as file:
        entries: Any = file.get("obsm", {})
        narrow = {key: anndata.io.read_elem(entries[key]) for key in entries if _width(entries[key]) in (2, 3)}
        names = cast(pd.DataFrame, anndata.io.read_elem(file["obs"])).index
        old = Catalog.of(AnnData(obs=pd.DataFrame(index=names), obsm=narrow))
    maps = old.map_keys()
    wanted = [usual_key, "gsne", *(maps if len(maps) == 1 else ())] if basis is None else [basis]
    if (key := next(filter(None, map(old.find_obsm, wanted)), None)) is None:
        fix = f"Name one of its maps with --anchor-basis: {', '.join(maps)}." if maps else "Use a file that has one."
        raise InputError(f"{path} has no {'g-SNE map' if basis is None else f'map {basis!r}'}. {fix}")
    return pd.DataFrame(narrow[key], names)


def _width(stored: Any) -> int:
    """Return the number of columns of a stored array or table, and 0 for anything else."""
    shape: Any = getattr(stored, "shape", ())
    return shape[1] if len(shape) == 2 else len(stored.attrs.get("column-order", ()))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a foreign or truncated file can fail anywhere in the readers
        raise InputError(f"Cannot read {path} as an AnnData: {error}") from error


@dataclass(frozen=True)
class Writer:
    """Writes the output as the input was compressed."""

    path: Path
    compression: dict[str, Any]

    @classmethod
    def rehearsed(cls, adata: AnnData, source: Path, path: Path) -> Self:
        """Fail now, before there is a map to lose, on a disk that is too full or on names that cannot be written."""
        writer = cls(path, {} if is_zarr(path) else _compression(source))
        _require_space(source, path)
        if clash := _clash_on_disk(adata, path):
            raise InputError(f"{clash} Rename one, or write an .h5ad file.")
        with (
            trial_folder(path) as folder,
            warnings.catch_warnings(action="ignore"),  # the real write gives them again
        ):
            try:
                writer._write_apart(adata[:1].copy(), Path(folder, f"trial{path.suffix}"))
            except OSError as error:
                raise InputError(f"Cannot write {path}, so no map was computed: {error}") from error
        return writer

    def write(self, adata: AnnData) -> None:
        clash = _clash_on_disk(adata, self.path)  # with a name that the run has added
        path = free_name(self.path.with_suffix(".h5ad")) if clash else self.path
        with replacing(path) as draft:
            self._write_apart(adata, draft)
        if clash:
            raise InputError(f"{clash} The map is in {path} instead.")
        for place, first, second in _twins(adata) if is_zarr(path) else ():
            warn(f"`{place}` has {first!r} and {second!r}, so a copy of {path} on Windows or macOS would be broken.")

    def _write_apart(self, adata: AnnData, draft: Path) -> None:
        """When the disk fills, HDF5 can crash and zarr's threads write on. Either would leave the draft behind.

        So a forked child writes, which shares the AnnData's memory. Only on Linux is that safe; any other kind of child
        would need a pickled copy.
        """
        if sys.platform != "linux":
            self._write(adata, draft)
            return
        context = multiprocessing.get_context("fork")
        reasons, report = context.Pipe(duplex=False)
        child = context.Process(target=self._write_as_child, args=(adata, draft, report))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of idle threads, such as zarr's
            child.start()
        try:
            child.join()
        finally:
            child.kill()
            child.join()
        if child.exitcode:
            raise OSError(reasons.recv() if reasons.poll() else "the writer died. Is the disk full?")

    def _write_as_child(self, adata: AnnData, draft: Path, report: Any) -> None:
        with redirect_stderr(io.StringIO()):  # h5py prints a traceback for every object that it fails to close
            try:
                self._write(adata, draft)
            except BaseException as error:
                report.send(str(error)[:500])
                os._exit(1)

    def _write(self, adata: AnnData, draft: Path) -> None:
        write = adata.write_zarr if is_zarr(draft) else adata.write_h5ad
        try:
            with anndata.settings.override(allow_write_nullable_strings=True):
                write(draft, convert_strings_to_categoricals=False, **self.compression)
        except MemoryError:
            raise
        except Exception as error:
            raise OSError(_why_unwritten(error)) from error


def _clash_on_disk(adata: AnnData, path: Path) -> str | None:
    """zarr makes a folder of each name, and writes one over another if the disk does not tell them apart."""
    for place, first, second in _twins(adata) if is_zarr(path) else ():
        with trial_folder(path) as folder:
            (folder / f"_{first}").mkdir()
            if (folder / f"_{second}").exists():
                return f"`{place}` has {first!r} and {second!r}, which are one name on the disk of {path}."
    return None


def _twins(entry: Any, place: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield the names that differ only as some disks ignore: in case, in how an accent is coded, or by a last dot."""
    if isinstance(entry, AnnData):
        for name in ("obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns"):
            yield from _twins(getattr(entry, name), name)
        for name in ("var", "varm") if entry.raw is not None else ():
            yield from _twins(getattr(entry.raw, name), f"raw.{name}")
        return
    names: list[Any] = []
    if isinstance(entry, pd.DataFrame):
        names = [entry.index.name, *entry.columns]
    elif isinstance(entry, Mapping):
        names = list(entry)
        for name in names:
            yield from _twins(entry[name], f"{place}[{name!r}]")
    seen: dict[str, str] = {}
    for name in names:
        is_plain = isinstance(name, str) and not set(name) & set("/\\")  # the rehearsal judges the others
        if is_plain and (first := seen.setdefault(normalize("NFD", name).casefold().rstrip(". "), name)) != name:
            yield place, first, name


def _why_unwritten(error: BaseException) -> str:
    """Blame the disk if the system refused anything on the way. HDF5 says so only in words, under any kind of error."""
    cause: BaseException | None = error
    while cause is not None:
        in_words = re.search(r"errno = (\d+)", str(cause))
        if number := getattr(cause, "errno", None) or (in_words and int(in_words[1])):
            is_full = number in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
            return f"{os.strerror(number)}." + (" Make room, raise the limit, or write elsewhere." if is_full else "")
        cause = cause.__cause__ or cause.__context__
    # anndata reads names that it will not write, and says in a note which one it was.
    if (place := " ".join(getattr(error, "__notes__", ()))) and not isinstance(error, OSError | RuntimeError):
        return f"{error} ({place}). Rename or remove that entry in the input."
    return f"{error} {place}"


def _compression(source: Path) -> dict[str, Any]:
    """Return the filter of the input's largest array. For a zarr store, take gzip, which any HDF5 can read."""
    if is_zarr(source):
        return {"compression": "gzip"}
    arrays: list[h5py.Dataset] = []
    with h5py.File(source) as file:
        file.visititems(lambda _, item: arrays.append(item) if isinstance(item, h5py.Dataset) else None)
        largest = max(arrays, key=lambda array: array.size or 0)
        if largest.compression not in ("gzip", "lzf"):
            return {}
        return {"compression": largest.compression, "compression_opts": largest.compression_opts}


def _require_space(source: Path, path: Path) -> None:
    if is_zarr(path) and not is_zarr(source):
        return  # its compression may shrink the data to anything
    needed = sum(file.stat().st_size for file in (source, *source.rglob("*")) if file.is_file())
    if (free := shutil.disk_usage(path.resolve().parent).free) < needed:
        raise InputError(f"{path} needs about {needed / 1e6:,.1f} MB, and its disk has {free / 1e6:,.1f} MB free.")
