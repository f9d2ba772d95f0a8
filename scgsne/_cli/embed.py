"""A file in, a file out."""

from argparse import Namespace
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .. import _scanpy, pl, tl
from .._adata.bases import BASELINES, map_keys
from .._adata.graph import StoredGraph
from .._adata.representation import representation_key
from .._errors import InputError, missing_key
from .files import read_data, write_data, write_figure


def embed_file(arguments: Namespace) -> None:
    if arguments.plot is not None:
        _scanpy.load()  # if it cannot start, say so before the work
    adata = read_data(arguments.input)
    color = arguments.color
    genes = adata.var_names if adata.raw is None else adata.raw.var_names  # where scanpy's plots look
    if color is not None and color not in adata.obs and color not in genes:
        raise missing_key(color, "the genes or `obs`", adata.obs.columns)
    if arguments.use_rep is None:
        _refuse_raw_counts(adata)

    tl.gsne(adata, arguments.lam, use_rep=arguments.use_rep)
    if arguments.topology:
        others = [name for name, key in map_keys(adata).items() if _is_complete(adata, key) and name not in BASELINES]
        tl.compare_topology(adata, list(dict.fromkeys(["gsne", *others])))
    write_data(adata, arguments.output)
    lam = adata.uns["gsne"]["params"]["lam"]
    print(f"Wrote {arguments.output}: obsm['X_gsne'] for {adata.n_obs:,} cells at lam={lam:g}")
    if arguments.topology:
        print(adata.uns["topology"]["summary"].round(3).to_string())
    if arguments.plot is not None:  # after writing, since scanpy's plots add colours to `uns`
        write_figure(pl.gsne(adata, color=color, return_fig=True), arguments.plot)


def _is_complete(adata: AnnData, key: str) -> bool:
    """A map that only some cells are on should not fail a run that did not ask for it."""
    return bool(np.isfinite(np.asarray(adata.obsm[key], np.float64)).all())


def _refuse_raw_counts(adata: AnnData) -> None:
    graph = StoredGraph.find(adata, None)
    if adata.X is None or (graph and graph.use_rep) or representation_key(adata, None, None) not in (None, "X"):
        return
    first_cells: Any = adata[:1000].X
    values = first_cells.data if sparse.issparse(first_cells) else np.asarray(first_cells)
    if values.size and (values >= 0).all() and (values % 1 == 0).all():
        raise InputError(
            "X holds raw counts, and nothing else is chosen to embed. Run sc.pp.normalize_total, sc.pp.log1p, "
            "sc.pp.highly_variable_genes and sc.pp.pca first, or name a representation with --use-rep."
        )
