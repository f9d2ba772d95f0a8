"""Writing results, which happens once, after all the work has succeeded."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anndata import AnnData, ImplicitModificationWarning

from .._checks import as_flag
from .._errors import InputError
from .keys import has_x, require_anndata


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
            adata = _copy(adata)
        elif adata.is_view:
            with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
                adata.uns = deepcopy(dict(adata.uns))  # detaches it from its parent, as sc.pp.neighbors does
        for name in ("obsm", "obs", "uns", "varm"):
            for key, value in getattr(self, name).items():
                getattr(adata, name)[key] = value
        return adata if self.copy else None


def _copy(adata: AnnData) -> AnnData:
    if not adata.isbacked:
        return adata.copy()
    if has_x(adata):
        return adata.to_memory(copy=True)
    # `to_memory` fails on a file without X.
    mappings: dict[str, Any] = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm", "obsp", "varp")}
    mappings["layers"] = {name: adata.layers[name] for name in adata.layers.keys() if name is not None}  # noqa: SIM118
    return AnnData(obs=adata.obs.copy(), var=adata.var.copy(), **deepcopy(mappings))
