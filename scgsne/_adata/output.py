"""Writing results, which happens once, after all the work has succeeded."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anndata import AnnData, ImplicitModificationWarning

from .._checks import as_flag
from .._errors import InputError
from .keys import require_anndata


@dataclass
class Output:
    """What a tool will add to an AnnData."""

    adata: AnnData
    copy: bool
    obsm: dict[str, np.ndarray] = field(default_factory=dict)
    obs: dict[str, np.ndarray] = field(default_factory=dict)
    uns: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    varm: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_anndata(self.adata)
        if not as_flag("copy", self.copy) and self.adata.isbacked and self.adata.is_view:
            raise InputError("A view of a backed AnnData cannot take results. Call `.to_memory()`, or pass copy=True.")

    def write(self) -> AnnData | None:
        adata = self.adata
        if self.copy:
            adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
        elif adata.is_view:
            with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
                adata.uns = dict(adata.uns)  # makes it an AnnData of its own, quietly, as sc.pp.neighbors does
        for name in ("obsm", "obs", "uns", "varm"):
            for key, value in getattr(self, name).items():
                getattr(adata, name)[key] = value
        return adata if self.copy else None
