import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._errors import InputError
from ._canvas import finish, legend, literal_text, map_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def gsne(
    adata: AnnData, *, basis: str = "gsne", ax: "Axes | None" = None, show: bool | None = None, **kwargs: Any
) -> Any:
    """Draw a map with equal axes, so that its distances can be read.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.gsne`.
    basis
        The map's key in `obsm`, with or without `"X_"`.
    ax, show
        As in scanpy.
    **kwargs
        Passed to :func:`scanpy.pl.embedding`, but for `save`: pass `show=False` and call `ax.figure.savefig`.
    """
    key = map_key(adata, basis)
    if kwargs.get("save"):
        raise InputError("`save` would write the plot before its axes are made equal. Use `show=False` and `savefig`.")
    return_fig = kwargs.pop("return_fig", False)
    with literal_text(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No artists with labels")  # when all begin with `_`
        drawn = _scanpy.load().pl.embedding(
            adata, basis if key in (basis, f"X_{basis}") else key, ax=ax, show=False, **kwargs
        )
        for panel in np.ravel(drawn):
            panel.set_aspect("equal", adjustable="datalim")
            _restore_hidden_labels(panel)
    return panel.figure if return_fig else finish(drawn, show)


def _restore_hidden_labels(ax: "Axes") -> None:
    # scanpy's legend in the margin is made of empty scatter plots, one a category.
    entries = [dots for dots in ax.collections if np.size(dots.get_offsets()) == 0]
    if (drawn := ax.get_legend()) is not None and len(drawn.get_texts()) < len(entries):
        legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5), ncols=-(-len(entries) // 15))
