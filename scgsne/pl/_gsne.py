import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.store.records import kind_of, record_of
from .._errors import InputError
from ._canvas import finish, legend, literal_text, map_key
from ._drawable import drawable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def gsne(
    adata: AnnData, *, basis: str = "gsne", ax: "Axes | None" = None, show: bool | None = None, **kwargs: Any
) -> Any:
    """Draw a map with equal axes, so that its distances can be read.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.gsne`. In a MuData, `color` can name a modality's column or gene, as
        in `"rna:CD3E"`.
    basis
        The map's key in `obsm`, with or without `"X_"`.
    ax, show
        As in scanpy.
    **kwargs
        Passed to :func:`scanpy.pl.embedding`. For a 3-D map, pass `projection="3d"`. Only `save` is not
        taken: pass `show=False` and call `ax.figure.savefig`.

    Returns
    -------
    With `show=False`, the axes, or a list of them if there are several panels.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.gsne(adata)
    >>> ax = scgsne.pl.gsne(adata, color="bulk_labels", show=False)
    >>> ax.get_xlabel()
    'g-SNE 1'
    """
    key = map_key(adata, basis)
    if kwargs.get("save"):
        raise InputError("`save` would write the plot before its axes are made equal. Use `show=False` and `savefig`.")
    if kwargs.get("projection") == "3d":
        _require_three_axes(adata, key, ax)
    return_fig = kwargs.pop("return_fig", False)
    is_ours = key.removeprefix("X_") == "gsne" or kind_of(record_of(adata, key)) == "map"
    cells = drawable(adata, key, kwargs.get("color"))
    with literal_text(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No artists with labels")  # when all begin with `_`
        drawn = _scanpy.plots().embedding(
            cells, basis if key in (basis, f"X_{basis}") else key, ax=ax, show=False, **kwargs
        )
        for panel in np.ravel(drawn):
            _make_equal(panel)
            _restore_hidden_labels(panel)
            if is_ours:
                _name_axes(panel)
    drawn = finish(drawn, False if return_fig else show)
    return panel.figure if return_fig else drawn


def _require_three_axes(adata: AnnData, key: str, ax: "Axes | None") -> None:
    if adata.obsm[key].shape[1] < 3:
        raise InputError(f"projection='3d' needs a 3-D map, and `obsm[{key!r}]` is flat. Make it with n_components=3.")
    if ax is not None and ax.name != "3d":
        raise InputError("projection='3d' needs 3-D axes. Make `ax` with `figure.add_subplot(projection='3d')`.")


def _make_equal(ax: "Axes") -> None:
    """Widen the limits, which keeps panels of one size; or reshape the box where both limits belong to others too."""
    is_tied = all(len(shared.get_siblings(ax)) > 1 for shared in (ax.get_shared_x_axes(), ax.get_shared_y_axes()))
    ax.set_aspect("equal", adjustable="box" if is_tied or ax.name == "3d" else "datalim")


def _name_axes(ax: Any) -> None:
    for axis in (ax.xaxis, ax.yaxis, *([ax.zaxis] if ax.name == "3d" else [])):
        axis.label.set_text(f"g-SNE {axis.label.get_text()[-1]}")  # scanpy's label ends in the component's number


def _restore_hidden_labels(ax: "Axes") -> None:
    # scanpy's legend in the margin is made of empty scatter plots, one a category.
    entries = [dots for dots in ax.collections if np.size(dots.get_offsets()) == 0]
    if (drawn := ax.get_legend()) is not None and len(drawn.get_texts()) < len(entries):
        legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5), ncols=-(-len(entries) // 15))
