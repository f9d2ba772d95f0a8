"""The groups' names on a map, clear of each other and of the cells of small groups."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._errors import warn
from .._looks import LUMINANCE_WEIGHTS, heart, is_rare, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox

_SMALL_SHARE = 0.02  # of the cells
_MOST_HIDDEN = 0.25  # of a larger group's cells, under one name
_TEXT_SHARE = 0.06  # of the panel's area: with more, names end far from their groups
_LEAST_POINTS, _SHRINK = 4, 0.88
_GRID = 150  # obstacles are thinned to one in a square, with this many squares across the panel
_INK_LUMINANCE = 0.36  # dark enough to read on white
_BACKING = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.8, "linewidth": 0}


@dataclass(frozen=True)
class _Group:
    name: str
    pixels: np.ndarray
    anchor: np.ndarray  # in pixels
    is_small: bool


def name_groups(
    ax: "Axes", points: np.ndarray, labels: pd.Categorical, colors: list[str], options: Mapping[str, Any]
) -> None:
    """`options` are those of scanpy's plot. The panel must have its final size."""
    from matplotlib.lines import Line2D
    from matplotlib.patheffects import withStroke

    ax.apply_aspect()
    if not (groups := _groups(ax.transData.transform(points), labels)):
        return
    weight, outline = options.get("legend_fontweight", "bold"), options.get("legend_fontoutline")
    trials = [ax.text(0, 0, group.name, size=options.get("legend_fontsize"), weight=weight) for group in groups]
    size = trials[0].get_fontproperties().get_size_in_points()
    if may_shrink := options.get("legend_fontsize") is None:
        area = sum(np.prod(text.get_window_extent().size) for text in trials)
        size = max(size * min(1, (_TEXT_SHARE * np.prod(ax.bbox.size) / max(area, 1)) ** 0.5), _LEAST_POINTS)
    for text in trials:
        text.remove()
    look = {"path_effects": [withStroke(linewidth=outline, foreground="white")]} if outline else {"bbox": _BACKING}

    font: dict[str, Any] = {"size": size, "weight": weight}
    while (sheet := _Sheet(ax, groups, font)).waiting and may_shrink and font["size"] > _LEAST_POINTS:
        font["size"] = max(font["size"] * _SHRINK, _LEAST_POINTS)

    to_data = ax.transData.inverted().transform
    inks = dict(zip(map(str, labels.categories), map(_darkened, colors), strict=False))
    for name in filter(sheet.boxes.__contains__, inks):
        x, y = to_data(sheet.boxes[name].get_points().mean(axis=0))
        ax.text(
            x,
            y,
            name,
            ha="center",
            va="center",
            color="black" if sheet.lies_on_cells(name) else inks[name],
            **font,
            **look,
        )
    for ends in sheet.lines:
        ax.add_artist(Line2D(*to_data(ends).T, color="0.3", linewidth=0.5))
    if sheet.waiting:
        warn(
            f"There is no room for the names of {len(sheet.waiting)} groups, such as {sheet.waiting[0].name!r}. "
            "Enlarge the figure, lower `legend_fontsize`, or use legend_loc='right margin'."
        )


def _darkened(color: str) -> tuple[float, ...]:
    from matplotlib.colors import to_rgb

    rgb = np.array(to_rgb(color))
    return tuple(rgb * min(1, _INK_LUMINANCE / max(rgb @ LUMINANCE_WEIGHTS, 1e-6)))


def _groups(pixels: np.ndarray, labels: pd.Categorical) -> list[_Group]:
    """Return the groups, the largest first."""
    codes = np.where(np.isfinite(pixels).all(axis=1), labels.codes, -1)
    sizes = np.bincount(codes[codes >= 0], minlength=len(labels.categories))
    is_small = is_rare(sizes) | (sizes < _SMALL_SHARE * sizes.sum())
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum([np.sum(codes < 0), *sizes]))[1:]
    return [
        _Group(str(labels.categories[code]), pixels[members[code]], heart(pixels[members[code]]), is_small[code])
        for code in np.argsort(-sizes, kind="stable")
        if sizes[code]
    ]


class _Sheet:
    """Places the names on a blank copy of the panel, in its pixels, since the library draws the whole figure.

    A name lies on its group if it hides little there; else in empty space near by; else on a large group's cells.
    """

    def __init__(self, ax: Any, groups: list[_Group], font: dict[str, Any]) -> None:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        figure = FigureCanvasAgg(Figure(tuple(ax.bbox.size / ax.figure.dpi), ax.figure.dpi)).figure
        figure.set_layout_engine("none")
        self._blank: Any = figure.add_axes((0, 0, 1, 1), xlim=ax.bbox.intervalx, ylim=ax.bbox.intervaly)
        self._blank.set_axis_off()
        self._groups, self._font, self._step = groups, font, ax.bbox.size.max() / _GRID
        self.boxes: dict[str, Bbox] = {}
        self.lines: list[np.ndarray] = []

        self._every = every = self._on_grid([group.pixels for group in groups])
        small = self._on_grid([group.pixels for group in groups if group.is_small])
        self._put_on_their_groups(small)
        for obstacles, reach, is_tidy in ((every, 0.2, True), (small, 0.3, True), (small, 0.9, False)):
            if self.waiting:
                self._put_beside(obstacles, reach, is_tidy=is_tidy)

    @property
    def waiting(self) -> list[_Group]:
        return [group for group in self._groups if group.name not in self.boxes]

    def lies_on_cells(self, name: str) -> bool:
        """There a name could not be read in their colour."""
        return bool(self.boxes[name].count_contains(self._every))

    def _put_on_their_groups(self, small: np.ndarray) -> None:
        large = [thinned(group.pixels) for group in self._groups if not group.is_small]
        for group in self._groups:
            box = self._taken(self._blank.text(*group.anchor, group.name, ha="center", va="center", **self._font))
            wide = box.padded(self._step)
            hides = wide.count_contains(small) or any(
                wide.count_contains(cells) > _MOST_HIDDEN * len(cells) for cells in large
            )
            is_inside = self._blank.viewLim.count_contains(box.corners()) == 4
            if is_inside and not hides and not wide.count_overlaps(list(self.boxes.values())):
                self.boxes[group.name] = box

    def _put_beside(self, obstacles: np.ndarray, reach: float, *, is_tidy: bool) -> None:
        """`reach` is a share of the panel. Tidy lines cross no name."""
        import textalloc

        allocate: Any = textalloc.allocate  # its annotations leave out None

        waiting = self.waiting[::-1]  # a few dots need their name close by the most
        x_taken, y_taken = np.vstack([obstacles, *map(self._filled, self.boxes.values())]).T
        x_lines, y_lines = np.transpose(self.lines, (2, 0, 1)) if is_tidy and self.lines else (None, None)
        with redirect_stdout(io.StringIO()):  # it prints when it places nothing
            _, lines, texts, _ = allocate(
                self._blank,
                *np.transpose([group.anchor for group in waiting]),
                [group.name for group in waiting],
                x_scatter=x_taken,
                y_scatter=y_taken,
                x_lines=x_lines,
                y_lines=y_lines,
                textsize=self._font["size"],
                fontweight=self._font["weight"],
                margin=1 / _GRID,
                max_distance=reach,
                nbr_candidates=900,
                draw_all=False,
                draw_lines=False,
                avoid_label_lines_overlap=is_tidy,
                va="bottom",
            )
        self.boxes |= {group.name: self._taken(text) for group, text in zip(waiting, texts, strict=True) if text}
        self.lines += [np.transpose(line[:2]) for line in lines if line]

    def _taken(self, text: "Text") -> "Bbox":
        """Take a text off the sheet, and return where it lay."""
        box = text.get_window_extent().transformed(self._blank.transData.inverted())
        text.remove()
        return box

    def _on_grid(self, clouds: list[np.ndarray]) -> np.ndarray:
        squares = pd.DataFrame(np.round(np.vstack([np.empty((0, 2)), *clouds]) / self._step))
        return squares.drop_duplicates().to_numpy() * self._step

    def _filled(self, box: "Bbox") -> np.ndarray:
        """Return points that cover a name, since the library avoids points and not other boxes."""
        x, y = (
            np.linspace(low, high, int((high - low) / self._step) + 2) for low, high in (box.intervalx, box.intervaly)
        )
        return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
