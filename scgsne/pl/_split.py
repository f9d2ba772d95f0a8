"""One panel for each value of a column, with the same axes and colours."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._errors import InputError
from ._canvas import PANEL_INCHES, panels

MAX_PANELS = 64
SPLIT_DEFAULTS = {"na_color": "#e4e4e4", "na_in_legend": False, "legend_loc": "right margin", "colorbar_loc": "right"}


def draw_split(
    cells: AnnData, basis: str, colors: list[str | None], parts: pd.Categorical, ax: Any, options: dict[str, Any]
) -> tuple[list[Any], list[np.ndarray]]:
    """Return the panels, colour after colour, and the cells that each shows."""
    options = {"size": options.get("s", min(60_000 / cells.n_obs, 100))} | {
        name: options[name] for name in options.keys() - {"s"}
    }
    count, n_columns = len(parts.categories), min(options.pop("ncols", 4), len(parts.categories))
    titles = np.atleast_1d(options.pop("title", None) or list(parts.categories))
    if len(titles) != count:
        raise InputError(f"With `split_by`, `title` must hold one title for each of its {count} values.")
    mask, groups = options.pop("mask_obs", True), options.pop("groups", None)
    legend_loc, bar_loc = options.pop("legend_loc"), options.pop("colorbar_loc")
    axes = _grid(len(colors), count, n_columns, options.get("projection")) if ax is None else ax
    axes = panels(axes, len(colors) * count)

    shown = []
    for row, color in enumerate(colors):
        row_axes = axes[row * count : (row + 1) * count]
        is_number = color is not None and cells.obs[color].dtype == float
        look = {"palette": ["#1f4e79"]} if color is None else {}
        if color is None:
            cells.obs[color := "cells"] = pd.Categorical.from_codes(np.zeros(cells.n_obs, int), [""])
        chosen = mask if groups is None or is_number else mask & cells.obs[color].isin(np.ravel(groups)).to_numpy()
        for code, panel in enumerate(row_axes):
            shown.append(chosen & (parts.codes == code))
            has_legend = not look and (legend_loc == "on data" or code == n_columns - 1)
            _scanpy.plots().embedding(
                cells,
                basis,
                color=color,
                mask_obs=shown[-1],
                title=str(titles[code]),
                legend_loc=legend_loc if has_legend else None,
                colorbar_loc=None,
                ax=panel,
                show=False,
                save=False,
                **(options | look | (_limits(cells.obs[color].to_numpy(), options) if is_number else {})),
            )
        if is_number and bar_loc is not None:
            dots = next(dots for dots in reversed(panel.collections) if dots.get_array() is not None)
            panel.figure.colorbar(dots, ax=row_axes, location=bar_loc, label=color, shrink=0.7, aspect=30, pad=0.01)
    return axes, shown


def _grid(n_colors: int, count: int, n_columns: int, projection: str | None) -> list[Any]:
    """Each colour begins a row."""
    from matplotlib import pyplot as plt

    n_rows = -(-count // n_columns)
    figure = plt.figure(figsize=(PANEL_INCHES * n_columns, (PANEL_INCHES + 0.2) * n_rows * n_colors))
    figure.subplots_adjust(0.05, 0.07, 0.98, 0.92, wspace=0.12, hspace=0.22)
    kind = "3d" if projection == "3d" else None
    return [
        figure.add_subplot(n_rows * n_colors, n_columns, row * n_rows * n_columns + place + 1, projection=kind)
        for row in range(n_colors)
        for place in range(count)
    ]


def _limits(values: np.ndarray, options: dict[str, Any]) -> dict[str, Any]:
    """Work out the colour scale from all cells, where scanpy would use each panel's own."""
    known = values[np.isfinite(values)]
    if not len(known):
        return {}
    if (norm := options.get("norm")) is not None:
        norm.autoscale_None(known)
        return {}

    def resolved(bound: Any) -> Any:
        if isinstance(bound, str):
            return np.percentile(known, float(bound.removeprefix("p")))
        return bound(known) if callable(bound) else bound

    bounds = {"vmin": known.min(), "vmax": known.max(), "vcenter": None}
    return {name: usual if options.get(name) is None else resolved(options[name]) for name, usual in bounds.items()}
