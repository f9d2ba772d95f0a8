"""An AnnData that scanpy's plots can read, from containers that they cannot."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata import is_mudata, modalities
from .._checks import as_points, in_memory
from .._errors import missing_key


def drawable(adata: Any, key: str, color: Any) -> AnnData:
    """Return `adata` itself, or for a MuData or a lazily read file, only the map and the colours."""
    if not is_mudata(adata) and isinstance(adata.obs, pd.DataFrame):
        return adata
    obs = in_memory(adata.obs).copy()
    uns = dict(adata.uns)
    for name in [color] if color is None or isinstance(color, str) else color:
        if name is not None and name not in obs:
            part, feature = _holder(adata, name)
            values = _values(part, feature)
            obs[name] = values.array if values.index.equals(obs.index) else values.reindex(obs.index)
            if f"{feature}_colors" in part.uns:
                uns[f"{name}_colors"] = part.uns[f"{feature}_colors"]
    graphs = dict(adata.obsp) if is_mudata(adata) else None
    return AnnData(obs=obs, obsm={key: np.asarray(in_memory(adata.obsm[key]))}, obsp=graphs, uns=uns)


def _holder(adata: Any, name: str) -> tuple[AnnData, str]:
    """Return the AnnData that has this column or gene, and its name there."""
    parts = modalities(adata)
    prefix, _, rest = name.partition(":")
    places = [(parts[prefix], rest)] if prefix in parts else [(part, name) for part in parts.values() or [adata]]
    for part, feature in places:
        if feature in part.var_names or feature in part.obs.columns:
            return part, feature
    raise missing_key(name, "the genes or `obs`", adata.obs.columns)


def _values(part: AnnData, feature: str) -> pd.Series:
    if feature in part.obs.columns:
        return in_memory(part.obs)[feature]
    return pd.Series(as_points(part[:, feature].X, f"The gene {feature!r}")[:, 0], part.obs_names)
