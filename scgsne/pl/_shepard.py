from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData
from scipy.spatial.distance import pdist

from .._adata.read.catalog import Catalog
from .._adata.read.maps import read_original
from .._adata.read.source import Request
from .._checks import RandomState, as_integer, as_seed, require_cells
from .._evaluation.scores import rank_correlation
from .._fast.runtime.workers import Workers
from .._fast.sampling import sample_cells, stream
from ._canvas import finish, literal_text, map_key, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def shepard(
    adata: AnnData,
    basis: str = "gsne",
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    sample_size: int = 1000,
    random_state: RandomState = 0,
    ax: "Axes | None" = None,
    show: bool | None = None,
) -> Any:
    """Draw distances in a map against distances in the data, for all pairs in a sample of cells.

    Parameters
    ----------
    adata
        The cells.
    basis
        The map's key in `obsm`, with or without `"X_"`.
    use_rep, n_pcs
        The original data, as in :func:`scgsne.tl.compare_topology`.
    sample_size, random_state
        The number of cells, at most 5,000, and the seed that draws them.
    ax, show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> ax = scgsne.pl.shepard(adata, "umap", show=False)
    """
    from matplotlib.colors import PowerNorm

    key = map_key(adata, basis)
    require_cells(adata.n_obs, "the AnnData")
    size = as_integer("sample_size", sample_size, 3, 5000)
    cells = np.sort(sample_cells(adata.n_obs, size, stream(as_seed(random_state), "correlation")))
    with Workers() as workers:
        original = read_original(adata, {basis: key}, Request(use_rep, n_pcs), workers).representation
    in_data, in_map = pdist(original.read(cells)), pdist(Catalog.of(adata).map(key).values(cells))
    with literal_text():
        (panel,) = panels(ax, 1)
        panel.hexbin(in_data, in_map, gridsize=60, mincnt=1, norm=PowerNorm(0.4), cmap="Blues", linewidths=0.1)
        panel.set(xlabel=f"distance in {original.key}", ylabel=f"distance in {basis}")
        panel.set_title(f"{basis}: Spearman {rank_correlation(in_data, in_map):.2f}")
    return finish(panel, show)
