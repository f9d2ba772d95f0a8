"""A map as a table of names and axes, for programs that read no AnnData."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd

from .._destinations import replacing
from .._errors import InputError, warn

_FORMULA = r"(?![+-]\d+$)\s*[=+\-@]"  # a spreadsheet runs such a field, even within quotes


def require_names(names: pd.Index) -> None:
    """The rows will be matched to the cells by name alone."""
    if len(repeated := names[_as_text(names).duplicated()]):
        raise InputError(
            f"--coordinates needs a name of its own for each cell, and {repeated[0]!r} is repeated. "
            "Call `.obs_names_make_unique()` on the input first."
        )


def write_coordinates(path: Path, names: pd.Index, embedding: np.ndarray, basis: str) -> None:
    stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9]", "", basis) or "map"  # Seurat's key is a letter, then letters and digits
    axes = [f"{stem}_{axis + 1}" for axis in range(embedding.shape[1])]
    table = pd.DataFrame(embedding, _as_text(names).rename("Barcode"), axes)
    if len(guarded := names[table.index != names]):
        warn(
            f"A spreadsheet would run {len(guarded):,} cell names, such as {guarded[0]!r}, as formulas. In {path} they "
            "begin with an apostrophe, which must be taken off to match them to the cells."
        )
    with replacing(path) as draft:
        table.to_csv(draft, quoting=csv.QUOTE_NONNUMERIC, encoding="utf-8", lineterminator="\n")


def _as_text(names: pd.Index) -> pd.Index:
    names = names.astype(object)
    return names.where(~names.str.match(_FORMULA), "'" + names)
