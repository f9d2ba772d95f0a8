"""One panel. scanpy draws the bare map, and here each dot gets its colour and its place in the stack.

scanpy's own sorting would move the dots and leave an `alpha` or a `linewidths` for each cell behind.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._checks import in_memory
from .._errors import InputError
from .._fast.sampling import stream
from .._looks import LUMINANCE_WEIGHTS, heights
from ._canvas import legend
from ._paint import grey_beside
from ._panels import Panel

_MOST_VECTOR_CELLS = 50_000  # each takes about 50 bytes of a PDF, and viewers slow down
_ONE_COLOR = "#1f4e79"  # of a panel's own cells, without `color`
_GREY_IN_DEPTH = "#a0a0a028"  # in 3-D it may lie in front
_PALE = 0.7  # the luminance from which a dot gets a rim
_RIM_WIDTH = 0.1  # a share of the root of the dot's size
_FOR_EACH_CELL = ("alpha", "edgecolor", "linewidth", "linestyle", "urls")
_READ_HERE = (
    *("vmin", "vmax", "vcenter", "norm", "palette", "groups", "na_in_legend", "sort_order", "title", "colorbar_loc"),
    *("legend_loc", "legend_fontsize", "legend_fontweight", "legend_fontoutline", "ncols", "hspace", "wspace"),
)


def read_points(adata: Any, key: str) -> np.ndarray:
    try:
        points = np.asarray(in_memory(adata.obsm[key]), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"`obsm[{key!r}]` must hold only the map's coordinates, as numbers: {error}") from error
    if points.ndim != 2 or points.shape[1] < 2 or not np.isfinite(points).all(axis=1).any():
        raise InputError(f"`obsm[{key!r}]` must have two columns or more, and a place for some cell. Name a map.")
    return points


def bare_cells(adata: Any, key: str, points: np.ndarray, panel: Panel) -> AnnData:
    """Return a small AnnData that scanpy can draw whatever the cells came in.

    It has only the panel's columns of the map, since scanpy lays edges and arrows on the first two.
    """
    options, name = panel.options, key.removeprefix("X_")
    arrows = {f"velocity_{name}", f"Delta_{name}"} & set(adata.obsm) if options.get("arrows") else ()
    tables = {key: points} | {name: np.asarray(in_memory(adata.obsm[name])) for name in arrows}
    return AnnData(
        obs=pd.DataFrame({"blank": 0.0}, pd.RangeIndex(adata.n_obs).astype(str)),
        obsm={name: table[:, panel.dimensions] for name, table in tables.items()},
        obsp={name: in_memory(graph) for name, graph in adata.obsp.items()} if options.get("edges") else None,
        uns=dict(adata.uns) if options.get("edges") else None,
    )


@dataclass(frozen=True)
class Drawing:
    """A panel on its axes. `paint` is the colours of its labels, the scale of its numbers, or None."""

    panel: Panel
    ax: Any
    paint: Any

    @property
    def grey(self) -> Any:
        usual = "lightgray"
        if self.panel.part is not None:
            labelled = self.panel.labels is not None
            usual = _GREY_IN_DEPTH if self.ax.name == "3d" else grey_beside(self.paint if labelled else [])
        return self.panel.options.get("na_color", usual)

    def draw(self, cells: AnnData, basis: str, points: np.ndarray) -> Any:
        """Return the dots."""
        from matplotlib.collections import LineCollection
        from matplotlib.quiver import Quiver

        panel, ax, n_before = self.panel, self.ax, len(self.ax.collections)
        given = panel.options
        own = {name: given[name] for name in _FOR_EACH_CELL if _is_for_each(given.get(name), cells.n_obs)}
        passed = {name: value for name, value in given.items() if name not in (*_READ_HERE, *own)}
        passed |= {"title": panel.title, "na_color": self.grey, "colorbar_loc": None}
        _scanpy.plots().embedding(
            cells, basis, color="blank", sort_order=False, ax=ax, show=False, save=False, **passed
        )
        layers = [layer for layer in ax.collections[n_before:] if not isinstance(layer, LineCollection | Quiver)]
        if cells.n_obs > _MOST_VECTOR_CELLS and ax.name != "3d":  # in 3-D, matplotlib 3.10 only warns
            for layer in layers:  # an outline's come first
                layer.set_rasterized(True)

        dots = layers[-1]
        if ax.name == "3d":  # matplotlib stacks by depth, and has dropped the cells without a place
            order = np.flatnonzero(np.isfinite(points[:, panel.dimensions]).all(axis=1))
            if given.get("size") is not None:
                dots.set_sizes(np.broadcast_to(np.asarray(given["size"], float), cells.n_obs)[order])
        else:
            _restack(dots, order := self._order())
        self._color(dots, order, {name: pd.Series(list(values)).iloc[order].tolist() for name, values in own.items()})
        return dots

    def add_legend(self, location: Any) -> None:
        panel = self.panel
        assert panel.labels is not None
        entries = [(str(panel.labels.categories[code]), self.paint[code]) for code in np.flatnonzero(panel.listed)]
        if panel.options.get("na_in_legend", panel.part is None) and not panel.colored.all():
            entries.append(("NA", self.grey))
        handles = [self.ax.scatter([], [], color=color, label=label) for label, color in entries]
        for handle in handles if self._has_rims else ():
            handle.set(edgecolor=_rims(handle.get_facecolor())[0])
        look = {"loc": location, "fontsize": panel.options.get("legend_fontsize"), "title": panel.part and panel.color}
        if location == "right margin":
            anchor = (1.15 if self.ax.name == "3d" else 1, 0.5)  # clear of the third axis's name
            n_columns = 1 if len(handles) <= 14 else max(2 if len(handles) <= 30 else 3, -(-len(handles) // 40))
            legend(self.ax, handles, **look | {"loc": "center left", "bbox_to_anchor": anchor, "ncols": n_columns})
        else:
            legend(self.ax, handles, frameon=None, **look)

    def _order(self) -> np.ndarray:
        """Grey lies lowest, and high values or rare groups highest. Among equals, no batch lies on top of another."""
        panel, colored = self.panel, self.panel.colored
        if panel.coloring is None or not panel.options.get("sort_order", True):
            return np.argsort(colored & (panel.part is not None), kind="stable")
        height = panel.numbers
        if (labels := panel.labels) is not None:
            height = heights(np.bincount(labels.codes[colored], minlength=len(labels.categories) + 1))[labels.codes]
        assert height is not None
        shuffled = stream(0, "stacking").permutation(len(colored))
        return shuffled[np.argsort(np.where(colored, height, -np.inf)[shuffled], kind="stable")]

    def _color(self, dots: Any, order: np.ndarray, own: dict[str, Any]) -> None:
        from matplotlib.colors import to_rgba_array

        panel, colored = self.panel, self.panel.colored[order]
        if panel.numbers is not None:
            dots.set(array=np.where(colored, panel.numbers[order], np.nan), norm=self.paint)
        else:
            codes = 0 if panel.labels is None else panel.labels.codes[order]
            table = to_rgba_array([*([_ONE_COLOR] if panel.labels is None else self.paint), self.grey])
            faces = table[np.where(colored, codes, -1)]
            dots.set(array=None, facecolor=faces)
            if self._has_rims:
                rims, is_pale = _rims(faces)
                if (is_pale := is_pale & colored).any():
                    dots.set(edgecolor=rims, linewidth=is_pale * _RIM_WIDTH * np.sqrt(dots.get_sizes()))
        if self.ax.name == "3d" and "alpha" in own:  # matplotlib sorts the colours by depth, but not the alphas
            base = faces if panel.numbers is None else dots.to_rgba(dots.get_array())
            dots.set(array=None, facecolor=to_rgba_array(base, np.array(own.pop("alpha"))))
        dots.set(**own)

    @property
    def _has_rims(self) -> bool:
        """Beside the grey of other panels' cells a pale type would vanish, unless the user has styled the edges."""
        styled = ("edgecolor", "linewidth", "add_outline", "scale_factor", "marker")
        is_plain = all(self.panel.options.get(name) is None for name in styled) and self.ax.name != "3d"
        return is_plain and self.panel.part is not None


def _rims(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return edge colours, which for pale faces are darker and of a fuller hue, and which faces those are."""
    is_pale = faces[:, :3] @ LUMINANCE_WEIGHTS > _PALE
    return np.where(is_pale[:, None], np.c_[0.75 * faces[:, :3] ** 3, faces[:, 3]], faces), is_pale


def _is_for_each(value: Any, n_cells: int) -> bool:
    """A short tuple is one colour or one pattern of dashes."""
    return pd.api.types.is_list_like(value) and len(value) == n_cells and (n_cells > 4 or not isinstance(value, tuple))


def _restack(dots: Any, order: np.ndarray) -> None:
    from matplotlib.collections import PatchCollection
    from matplotlib.patches import PathPatch

    if isinstance(dots, PatchCollection):  # circles, under `scale_factor`
        paths = dots.get_paths()
        dots.set_paths([PathPatch(paths[cell]) for cell in order])
        return
    dots.set_offsets(dots.get_offsets()[order])
    if len(sizes := dots.get_sizes()) == len(order):
        dots.set_sizes(sizes[order])
