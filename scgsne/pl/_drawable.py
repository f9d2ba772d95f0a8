"""A small AnnData with only what one figure shows, which scanpy can draw whatever the cells came in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.read.colors import Coloring
from .._checks import in_memory
from .._looks import category_colors


def drawable(adata: Any, key: str, colorings: Mapping[str, Coloring], options: Mapping[str, Any]) -> AnnData:
    """`options` are those of scanpy's plot, some of which read more than the map."""
    obs = pd.DataFrame({name: coloring.values for name, coloring in colorings.items()}, pd.RangeIndex(adata.n_obs))
    obs.index = obs.index.astype(str)
    arrows = [name for name in adata.obsm if options.get("arrows") and name.startswith(("velocity_", "Delta_"))]
    uns = dict(adata.uns) | {
        f"{name}_colors": category_colors(coloring.stored_colors, len(coloring.values.categories))
        for name, coloring in colorings.items()
        if coloring.is_categorical
    }
    return AnnData(
        obs=obs,
        obsm={name: np.asarray(in_memory(adata.obsm[name])) for name in (key, *arrows)},
        obsp={name: in_memory(graph) for name, graph in adata.obsp.items()} if options.get("edges") else None,
        uns=uns,
    )


def keep_colors(adata: Any, cells: AnnData, colorings: Mapping[str, Coloring], *, replace: bool) -> None:
    """Leave new colours in `uns`, as scanpy does, so that later plots agree with this one."""
    for name, coloring in colorings.items():
        if coloring.is_categorical and (replace or coloring.stored_colors is None) and not adata.is_view:
            adata.uns[f"{name}_colors"] = list(cells.uns[f"{name}_colors"])
