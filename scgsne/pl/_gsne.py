import warnings
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.accessors import plain_key
from .._adata.read.colors import GeneSource, color_names, read_coloring
from .._adata.read.maps import masked_rows, read_groups
from .._adata.store.records import kind_of, record_of
from .._errors import InputError
from .._looks import heights
from ._canvas import finish, legend, literal_text, map_key, save_figure
from ._drawable import drawable, keep_colors
from ._labels import name_groups
from ._split import MAX_PANELS, SPLIT_DEFAULTS, draw_split

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VECTOR_CELLS = 50_000  # each takes about 50 bytes of a PDF, and viewers slow down


def gsne(
    adata: AnnData,
    *,
    basis: str = "gsne",
    split_by: str | None = None,
    ax: "Axes | None" = None,
    show: bool | None = None,
    save: bool | str | None = None,
    **kwargs: Any,
) -> Any:
    """Draw a map with equal axes, so that its distances can be read.

    Rare groups are drawn on top, unless `sort_order=False`. With `legend_loc="on data"`, the names cover neither
    each other nor the cells of a small group, and they shrink to fit unless you set `legend_fontsize`.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.gsne`. In a MuData, `color` can name a modality's column or gene, as
        in `"rna:CD3E"`.
    basis
        The map's key in `obsm`, with or without `"X_"`.
    split_by
        A column of `obs` with at most 64 values. Each gets a panel with the same axes and colours, in which the
        other cells are grey. `ax` may then hold the axes of all panels.
    ax, show
        As in scanpy.
    save
        As in scanpy: `save="_types.pdf"` writes `gsne_types.pdf` into `sc.settings.figdir`. In a PDF or an SVG the
        text can be edited. More than 50,000 cells are always stored as an image, so the file stays small.
    **kwargs
        Passed to :func:`scanpy.pl.embedding`. For a 3-D map, pass `projection="3d"`.

    Returns
    -------
    With `show=False`, the axes, or a list of them if there are several panels.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.gsne(adata)
    >>> ax = scgsne.pl.gsne(adata, color="bulk_labels", legend_loc="on data", show=False)
    >>> ax.get_xlabel()
    'g-SNE 1'
    """
    key = map_key(adata, basis)
    if kwargs.get("projection") == "3d":
        _require_three_axes(adata, key, ax)
    return_fig = kwargs.pop("return_fig", False)
    colors = color_names(kwargs.pop("color", None), adata.obs.columns)
    split_by = plain_key(split_by, "obs", adata.obs.columns)
    if is_on_data := kwargs.get("legend_loc") == "on data":
        kwargs["na_in_legend"] = False  # the cells without a group lie nowhere in particular
    genes = GeneSource(**{field.name: kwargs.pop(field.name, None) for field in fields(GeneSource)})
    colorings = {name: read_coloring(adata, name, genes) for name in colors if name is not None}
    if (rows := masked_rows(adata.obs, kwargs.pop("mask_obs", None))) is not None:
        kwargs["mask_obs"] = np.isin(np.arange(adata.n_obs), rows)
    parts = None if split_by is None else read_groups(adata.obs, split_by, None, adata.n_obs)
    if parts is not None and len(parts.categories) > MAX_PANELS:
        raise InputError(
            f"`obs[{split_by!r}]` has {len(parts.categories):,} values, and `split_by` draws at most {MAX_PANELS}."
        )
    is_ours = key.removeprefix("X_") == "gsne" or kind_of(record_of(adata, key)) == "map"
    cells = drawable(adata, key, colorings, kwargs)
    name = basis if key in (basis, f"X_{basis}") else key

    with literal_text(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No artists with labels")  # when all begin with `_`
        if parts is None:
            drawn = _scanpy.plots().embedding(cells, name, color=colors, ax=ax, show=False, save=False, **kwargs)
            shown: list[Any] = [kwargs.get("mask_obs")] * np.size(drawn)
        else:
            kwargs = SPLIT_DEFAULTS | kwargs
            drawn, shown = draw_split(cells, name, colors, parts, ax, kwargs)
        axes = np.ravel(drawn)
        for panel in axes:
            _make_equal(panel)
            _restore_hidden_labels(panel)
            _stack_cells(panel, cells.n_obs, kwargs)
            if is_ours:
                _name_axes(panel, cast(int, cells.obsm[key].shape[1]))
        figure = axes[0].get_figure(root=True)
        if is_on_data:
            if (engine := figure.get_layout_engine()) is not None:
                engine.execute(figure)
            for place, (panel, mask) in enumerate(zip(axes, shown, strict=True)):
                _name_on_data(panel, cells, key, colors[place * len(colors) // len(axes)], mask, kwargs)
    keep_colors(adata, cells, colorings, replace=kwargs.get("palette") is not None)
    finish(drawn, show=False)
    return _save_or_show(figure if return_fig else drawn, figure, name, False if return_fig else show, save)


def _save_or_show(drawn: Any, figure: Any, basis: str, show: bool | None, save: bool | str | None) -> Any:
    """Name the file as scanpy does. Its own `save` would come before the axes are equal and the names placed."""
    from matplotlib import pyplot as plt

    settings = _scanpy.load().settings
    if is_saved := isinstance(save, str) or (settings.autosave if save is None else save):
        ending = save if isinstance(save, str) else ""
        stem, dot, kind = ending.rpartition(".")
        if not dot or kind.lower() not in figure.canvas.get_supported_filetypes():
            stem, kind = ending, settings.file_format_figs
        path = Path(settings.figdir, f"{basis}{stem}{settings.plot_suffix}.{kind}")
        path.parent.mkdir(parents=True, exist_ok=True)
        save_figure(figure.axes[:1], path)
        _scanpy.load().logging.warning(f"saving figure to file {path}")
    if is_shown := settings.autoshow if show is None else show:
        plt.show()
    if is_saved:
        plt.close(figure)
    return None if is_shown else drawn


def _stack_cells(ax: "Axes", n_cells: int, options: Mapping[str, Any]) -> None:
    """Lift the dots of rare colours, and keep many dots from being written one by one."""
    from matplotlib.colors import to_rgb

    layers: list[Any] = [dots for dots in ax.collections if len(np.asarray(dots.get_offsets())) == n_cells]
    for dots in layers:
        dots.set_rasterized(dots.get_rasterized() or n_cells > _MOST_VECTOR_CELLS)
    if not layers or not options.get("sort_order", True) or ax.name == "3d":
        return
    if (dots := layers[-1]).get_array() is not None or len(colors := dots.get_facecolor()) != n_cells:
        return
    codes = pd.factorize(np.round(colors * 255) @ 256.0 ** np.arange(4))[0]
    is_grey = np.isclose(colors[:, :3], to_rgb(options.get("na_color", "lightgray")), atol=1 / 255).all(axis=1)
    order = np.argsort(np.where(is_grey, -1, heights(np.bincount(codes, ~is_grey))[codes]), kind="stable")
    dots.set(offsets=dots.get_offsets()[order], facecolor=colors[order])
    if len(sizes := dots.get_sizes()) == n_cells:
        dots.set_sizes(sizes[order])


def _name_on_data(
    ax: "Axes", cells: AnnData, key: str, color: str | None, mask: np.ndarray | None, options: Mapping[str, Any]
) -> None:
    if color is None or not isinstance(cells.obs[color].dtype, pd.CategoricalDtype):
        return
    labels = cells.obs[color] if mask is None else cells.obs[color].where(mask)
    points = np.asarray(cells.obsm[key])
    points = points[:, [_component(axis, points.shape[1]) - 1 for axis in (ax.xaxis, ax.yaxis)]]
    name_groups(
        ax,
        points,
        pd.Categorical(labels),
        cells.uns[f"{color}_colors"],
        may_shrink=options.get("legend_fontsize") is None,
    )


def _component(axis: Any, n_columns: int) -> int:
    """scanpy's label ends in the component's number."""
    return max(number for number in range(1, n_columns + 1) if axis.label.get_text().endswith(str(number)))


def _require_three_axes(adata: AnnData, key: str, ax: "Axes | None") -> None:
    if cast(int, adata.obsm[key].shape[1]) < 3:
        raise InputError(f"projection='3d' needs a 3-D map, and `obsm[{key!r}]` is flat. Make it with n_components=3.")
    if ax is not None and ax.name != "3d":
        raise InputError("projection='3d' needs 3-D axes. Make `ax` with `figure.add_subplot(projection='3d')`.")


def _make_equal(ax: "Axes") -> None:
    """Widen the limits, which keeps panels of one size; or reshape the box where both limits belong to others too."""
    is_tied = all(len(shared.get_siblings(ax)) > 1 for shared in (ax.get_shared_x_axes(), ax.get_shared_y_axes()))
    ax.set_aspect("equal", adjustable="box" if is_tied or ax.name == "3d" else "datalim")


def _name_axes(ax: Any, n_columns: int) -> None:
    for axis in (ax.xaxis, ax.yaxis, *([ax.zaxis] if ax.name == "3d" else [])):
        axis.label.set_text(f"g-SNE {_component(axis, n_columns)}")


def _restore_hidden_labels(ax: "Axes") -> None:
    # scanpy's legend in the margin is made of empty scatter plots, one a category.
    entries = [dots for dots in ax.collections if np.size(dots.get_offsets()) == 0]
    if (drawn := ax.get_legend()) is not None and len(drawn.get_texts()) < len(entries):
        legend(ax, entries, loc="center left", bbox_to_anchor=(1, 0.5), ncols=-(-len(entries) // 15))
