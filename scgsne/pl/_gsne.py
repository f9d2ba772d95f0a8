from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.read.colors import GeneSource, color_names, keep_colors, read_coloring
from .._adata.read.maps import masked_rows
from .._adata.store.records import kind_of, params_of, record_of
from .._checks import as_choice
from .._errors import InputError
from ._canvas import finish, literal_text, map_key, panels, save_figure
from ._dots import Drawing, bare_cells, read_points
from ._grid import Grid
from ._labels import name_groups
from ._paint import color_scale, label_colors
from ._panels import Panel, plan_panels, read_parts, split_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAR_PADS = {"right": 0.01, "left": 0.12, "bottom": 0.12, "top": 0.22}  # shares of a panel, to clear its texts
_SPELLINGS = {
    **{"s": "size", "edgecolors": "edgecolor", "ec": "edgecolor"},
    **{"linewidths": "linewidth", "lw": "linewidth", "linestyles": "linestyle", "ls": "linestyle"},
}


def gsne(
    adata: AnnData,
    *,
    basis: str = "gsne",
    split_by: str | None = None,
    n_per_panel: int | Literal["min"] | None = None,
    ax: "Axes | Sequence[Axes] | None" = None,
    show: bool | None = None,
    save: bool | str | None = None,
    **kwargs: Any,
) -> Any:
    """Draw a map with equal axes, so that its distances can be read.

    Cells are drawn in a seeded random order, so that no batch covers another, with rare groups and high values on top.
    `sort_order=False` keeps the order of the rows. With `legend_loc="on data"`, the names cover neither each other nor
    the cells of a small group, and they shrink to fit unless you set `legend_fontsize`.

    A label's colour comes from `uns[column + "_colors"]`, which may be a list or a dict by label. As in scanpy, new
    colours are stored there and a column of text becomes categorical, so that a subset is drawn in the same colours.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.gsne`. In a MuData, `color` can name a modality's column or gene, as
        in `"rna:CD3E"`.
    basis
        The map's key in `obsm`, with or without `"X_"`.
    split_by
        A column of `obs` with at most 64 values. Each gets a panel with the same axes and colour scale, in which the
        other cells are grey. Its title gives the number of its cells.
    n_per_panel
        With `split_by`, colour this many cells of each panel, chosen at random, or with `"min"` as many as the smallest
        panel has. Otherwise every type looks rarer in a panel with fewer cells. A panel that has fewer shows them all.
        The cells are chosen after `mask_obs` and before `groups`, so that a group keeps its share.
    ax
        The axes to draw on, one for each panel. Without them, the figure grows to hold its legends.
    show
        As in scanpy.
    save
        As in scanpy: `save="_types.pdf"` writes `gsne_types.pdf` into `sc.settings.figdir`. In a PDF or an SVG the
        text can be edited. More than 50,000 cells are always stored as an image, so the file stays small.
    **kwargs
        The options of :func:`scanpy.pl.embedding`. For a 3-D map, pass `projection="3d"`. A list in `vmin`, `vmax`,
        `vcenter`, `norm` or `legend_loc` has an entry for each colour, with `split_by` too.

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
    options = {_SPELLINGS.get(name, name): value for name, value in kwargs.items()}
    return_fig = options.pop("return_fig", False)
    points = read_points(adata, key)
    _require_axes(options.get("projection", "2d"), key, points.shape[1], ax)
    blocks = _read_panels(adata, points, split_by, n_per_panel, options)
    paints = [_paint(whole) for whole, _ in blocks]
    name, count = basis if key in (basis, f"X_{basis}") else key, len(blocks[0][1])

    with literal_text():
        shape = (1, len(blocks)) if split_by is None else (len(blocks), count)
        grid = Grid(*shape, options, is_split=split_by is not None) if ax is None else None
        axes = grid.axes if grid else panels(ax, len(blocks) * count)
        rows = [
            [Drawing(panel, axes[row * count + place], paint) for place, panel in enumerate(parts)]
            for row, ((_, parts), paint) in enumerate(zip(blocks, paints, strict=True))
        ]
        views = {whole.dimensions: whole for whole, _ in blocks}
        cells = {dimensions: bare_cells(adata, key, points, whole) for dimensions, whole in views.items()}
        is_ours = is_gsne(adata, key)
        dots = {}
        for drawing in chain.from_iterable(rows):
            dots[drawing.ax] = drawing.draw(cells[drawing.panel.dimensions], key.removeprefix("X_"), points)
            _frame(drawing, is_ours=is_ours)
        _explain_colors(rows, dots, points, grid)
    for (whole, _), paint in zip(blocks, paints, strict=True):
        if whole.coloring is not None and whole.coloring.is_categorical:
            keep_colors(whole.coloring, paint, overwrite=options.get("palette") is not None)
    drawn, figure = axes if len(axes) > 1 or split_by is not None else axes[0], axes[0].get_figure(root=True)
    return _save_or_show(figure if return_fig else drawn, figure, name, False if return_fig else show, save)


def is_gsne(adata: AnnData, key: str) -> bool:
    """Tell whether `obsm[key]` is a g-SNE map, or holds places on one."""
    if not (record := record_of(adata, key)):  # `anndata.concat` drops all records, and then only the key can tell
        return key.removeprefix("X_") == "gsne" and "gsne" not in adata.uns
    return kind_of(record) == "map" and bool(params_of(record).get("on_gsne", True))


def _read_panels(
    adata: AnnData, points: np.ndarray, split_by: str | None, n_per_panel: Any, options: Mapping[str, Any]
) -> list[tuple[Panel, list[Panel]]]:
    """Return each panel of all cells, with the panels that are drawn for it: itself, or its parts."""
    options = dict(options)
    colors = color_names(options.pop("color", None), adata.obs.columns)
    genes = GeneSource(**{field.name: options.pop(field.name, None) for field in fields(GeneSource)})
    colorings = {name: read_coloring(adata, name, genes) for name in colors if name is not None}
    shown = np.ones(adata.n_obs, bool)
    if (rows := masked_rows(adata.obs, options.pop("mask_obs", None))) is not None:
        shown = np.isin(np.arange(adata.n_obs), rows)
    if split_by is not None and options.get("size") is None:
        options["size"] = min(60_000 / adata.n_obs, 100)
    wholes = plan_panels(colors, colorings, shown, points.shape[1], options)
    if split_by is None:
        if n_per_panel is not None:
            raise InputError("`n_per_panel` evens out the panels of `split_by`. Name a column there, or leave it out.")
        return [(whole, [whole]) for whole in wholes]
    (column,) = color_names([split_by], adata.obs.columns)
    is_placed = np.isfinite(points).all(axis=1)
    parts = read_parts(column, read_coloring(adata, column, GeneSource()), shown & is_placed, n_per_panel)
    return list(zip(wholes, split_panels(wholes, parts, options), strict=True))


def _paint(whole: Panel) -> Any:
    if whole.color is None or whole.coloring is None:
        return None
    if whole.numbers is not None:
        return color_scale(whole.numbers[whole.shown], whole.options)
    return label_colors(whole.color, whole.coloring, whole.options.get("palette"))


def _explain_colors(rows: list[list[Drawing]], dots: Mapping[Any, Any], points: np.ndarray, grid: Grid | None) -> None:
    """The panels of a row share a colouring, and with it one legend or colour bar."""
    shared, on_data = [], []
    for row in rows:
        last = row[: grid.n_columns if grid else None][-1]
        panel, side = last.panel, last.panel.options.get("colorbar_loc", "right")
        location = panel.options.get("legend_loc", "right margin")
        if panel.labels is not None and location == "on data" and last.ax.name != "3d":
            on_data += row
        elif panel.labels is not None and location not in (None, "none"):
            last.add_legend("right margin" if location == "on data" else location)
        elif panel.numbers is not None and side is not None:
            if panel.part is not None and (grid is None or side == "right"):
                shared.append((row, side))
                continue
            name = panel.color if panel.part else None
            for ax in (drawing.ax for drawing in row):  # a bar for each keeps them of one size
                ax.figure.colorbar(
                    dots[ax],
                    ax=ax,
                    location=side,
                    label=name,
                    pad=_BAR_PADS.get(side),
                    fraction=0.08,
                    aspect=30,
                )
    finish([drawing.ax for drawing in rows[0]], show=False)
    if grid:
        grid.fit(with_bars=bool(shared))
    for row, side in shared:
        axes = [drawing.ax for drawing in row]
        place = {"cax": grid.bar_beside(axes[0])} if grid else {"ax": axes, "shrink": 0.7}
        axes[0].figure.colorbar(dots[axes[0]], location=side, label=row[0].panel.color, **place)
    finish([drawing.ax for drawing in rows[0]], show=False)

    figure = rows[0][0].ax.get_figure(root=True)
    if on_data and (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
    for drawing in on_data:
        panel = drawing.panel
        labels = pd.Categorical(pd.Series(panel.labels).where(panel.colored))
        name_groups(drawing.ax, points[:, panel.dimensions], labels, drawing.paint, panel.options)


def _frame(drawing: Drawing, *, is_ours: bool) -> None:
    """Make the axes equal and name them, and give a panel of `split_by` its count as a second line of title."""
    from matplotlib.transforms import offset_copy

    ax = drawing.ax
    _make_equal(ax)
    for letter, column in zip("xyz", drawing.panel.dimensions, strict=False):
        label = getattr(ax, f"{letter}axis").label  # scanpy's ends in 1, 2 or 3
        label.set_text(f"{'g-SNE ' if is_ours else label.get_text()[:-1]}{column + 1}")
    if (part := drawing.panel.part) is None:
        return
    n_drawn = np.count_nonzero(part.drawn)
    share = f"{n_drawn:,} of " if n_drawn < part.n_cells else ""
    count = ax.set_title(f"{share}{part.n_cells:,} cell{'s' * (part.n_cells != 1)}", loc="right", size="small")
    ax.title.set_transform(offset_copy(count.get_transform(), ax.figure, y=1.4 * count.get_size(), units="points"))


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


def _require_axes(projection: str, key: str, width: int, ax: Any) -> None:
    is_solid = as_choice("projection", projection, ("2d", "3d")) == "3d"
    if is_solid and width < 3:
        raise InputError(f"projection='3d' needs a 3-D map, and `obsm[{key!r}]` is flat. Make it with n_components=3.")
    if ax is not None and any((panel.name == "3d") != is_solid for panel in np.ravel(ax)):
        raise InputError(
            "projection='3d' and 3-D axes go together. Make `ax` by `figure.add_subplot(projection='3d')`."
        )


def _make_equal(ax: "Axes") -> None:
    """Widen the limits, which keeps panels of one size; or reshape the box where both limits belong to others too."""
    is_tied = all(len(shared.get_siblings(ax)) > 1 for shared in (ax.get_shared_x_axes(), ax.get_shared_y_axes()))
    ax.set_aspect("equal", adjustable="box" if is_tied or ax.name == "3d" else "datalim")
