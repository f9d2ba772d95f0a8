"""What each panel of a map shows: its colouring, its axes, its cells and its title."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from .._adata.read.colors import Coloring
from .._checks import as_integer, is_word
from .._errors import InputError, missing_key
from .._fast.sampling import sample_cells, stream

MAX_PARTS = 64
_FOR_EACH_PANEL = ("vmin", "vmax", "vcenter", "norm", "marker", "legend_loc", "title")  # one value, or a list


@dataclass(frozen=True)
class Part:
    """The cells with one value of `split_by`."""

    name: str
    n_cells: int
    drawn: np.ndarray  # a mask


@dataclass(frozen=True)
class Panel:
    color: str | None
    coloring: Coloring | None
    dimensions: tuple[int, ...]
    shown: np.ndarray  # a mask: the other cells are grey
    options: Mapping[str, Any]  # scanpy's, with this panel's entry of each list
    part: Part | None = None

    @property
    def labels(self) -> pd.Categorical | None:
        return self.coloring.values if self.coloring and self.coloring.is_categorical else None

    @property
    def numbers(self) -> np.ndarray | None:
        return self.coloring.values if self.coloring and not self.coloring.is_categorical else None

    @property
    def title(self) -> str:
        return next(str(text) for text in (self.options.get("title"), self.color, "") if text is not None)

    @property
    def listed(self) -> np.ndarray:
        """Tell which labels `groups` leaves in colour."""
        names = [] if self.labels is None else [str(label) for label in self.labels.categories]
        return np.isin(names, self.options["groups"] or names)

    @property
    def colored(self) -> np.ndarray:
        """Tell which cells are not grey."""
        if self.labels is not None:
            return self.shown & np.append(self.listed, False)[self.labels.codes]
        return self.shown & (self.part is not None if self.numbers is None else np.isfinite(self.numbers))


def plan_panels(
    colors: Sequence[Any], colorings: Mapping[str, Coloring], shown: np.ndarray, width: int, options: dict[str, Any]
) -> list[Panel]:
    """Return the panels that scanpy would draw, for a map of `width` columns."""
    if not colors:
        raise InputError("`color` is empty. Name a gene or a column of `obs`, or leave it out.")
    options = options | {"groups": _groups(options.get("groups"), colorings)}
    if isinstance(corner := options.get("legend_loc"), tuple) and all(map(pd.api.types.is_number, corner)):
        options["legend_loc"] = [corner]
    components, dimensions = options.pop("components", None), options.pop("dimensions", None)
    views = _views(components, dimensions, 3 if options.get("projection") == "3d" else 2, width)
    if components is not None:
        colors, views = map(list, zip(*product(colors, views), strict=True))
    count = max(len(colors), len(views), len(options["marker"]) if _is_list(options.get("marker")) else 1)

    panels = []
    for place in range(count):
        color = _entry("color", colors, place)
        is_number = color is not None and not colorings[color].is_categorical
        needed = {"marker", "legend_loc", *(("vmin", "vmax", "vcenter", "norm") if is_number else ())}
        own = {name: _entry(name, options[name], place) for name in needed & options.keys()}
        own["title"] = dict(enumerate(_as_list(options.get("title")))).get(place)
        shared = {name: value for name, value in options.items() if name not in _FOR_EACH_PANEL}
        panels.append(Panel(color, colorings.get(color), _entry("dimensions", views, place), shown, shared | own))
    return panels


def read_parts(name: str, column: Coloring, shown: np.ndarray, n_per_panel: int | str | None) -> list[Part]:
    """Return the values of `split_by` in the order of their legend."""
    labels = pd.Categorical(column.values).remove_unused_categories()
    if not 0 < len(labels.categories) <= MAX_PARTS:
        raise InputError(
            f"{name!r} has {len(labels.categories):,} values, and `split_by` draws from 1 to {MAX_PARTS}. "
            "Name a column of conditions or samples."
        )
    members = [np.flatnonzero(shown & (labels.codes == code)) for code in range(len(labels.categories))]
    if is_word(n_per_panel, "min"):
        most = min((len(rows) for rows in members if len(rows)), default=0)
    else:
        most = len(shown) if n_per_panel is None else as_integer("n_per_panel", n_per_panel, 1)
    rng, parts = stream(0, "equal panels"), []
    for label, rows in zip(labels.categories, members, strict=True):
        drawn = np.zeros(len(shown), bool)
        drawn[rows[sample_cells(len(rows), most, rng)]] = True
        parts.append(Part(str(label) if column.is_categorical else str(label).removesuffix(".0"), len(rows), drawn))
    return parts


def split_panels(wholes: Sequence[Panel], parts: Sequence[Part], options: Mapping[str, Any]) -> list[list[Panel]]:
    """Return a panel for each part of each whole."""
    for name in ("vmin", "vmax", "vcenter", "norm"):
        if len(_as_list(options.get(name))) > len(wholes):
            raise InputError(f"The panels of a colour share one scale, so give `{name}` one entry for each colour.")
    title: Any = options.get("title")
    if not _is_list(title):
        title = [f"{title}: {part.name}" if title else part.name for part in parts]
    elif len(title) != len(parts):
        raise InputError(f"With `split_by`, `title` must hold one title for each of its {len(parts)} values.")
    return [
        [
            replace(whole, shown=part.drawn, part=part, options={**whole.options, "title": text})
            for part, text in zip(parts, title, strict=True)
        ]
        for whole in wholes
    ]


def _groups(groups: Any, colorings: Mapping[str, Coloring]) -> list[str]:
    names = [] if groups is None else [str(name) for name in _as_list(list(groups) if type(groups) is set else groups)]
    labelled = {color: coloring.values for color, coloring in colorings.items() if coloring.is_categorical}
    if names and not labelled:
        raise InputError("`groups` picks labels of `color`, which names no column of labels. Use `mask_obs` instead.")
    known = dict.fromkeys(str(label) for labels in labelled.values() for label in labels.categories)
    for name in names:
        if name not in known:
            raise missing_key(name, f"the labels of {' or '.join(map(repr, labelled))}, which `groups` picks", known)
    return names


def _views(components: Any, dimensions: Any, n_axes: int, width: int) -> list[tuple[int, ...]]:
    """Return the columns of the map that each view shows."""
    if components is not None and dimensions is not None:
        raise InputError("Pass `components` or `dimensions`, not both.")
    views: list[Any]
    if is_word(components, "all"):
        views = list(combinations(range(width), n_axes))
    elif components is not None:
        numbers = (str(text).replace(" ", "").split(",") for text in _as_list(components))
        views = [[int(number) - 1 if number.isdecimal() else width for number in view] for view in numbers]
    else:
        views = [range(n_axes)] if dimensions is None else list(np.atleast_2d(dimensions))
    if not views or any(len(view) != n_axes or not all(0 <= axis < width for axis in view) for view in views):
        raise InputError(
            f"Each panel shows {n_axes} of the map's {width} columns. Name them as in components='1,2', which counts "
            "from 1, or dimensions=(0, 1), which counts from 0."
        )
    return [tuple(map(int, view)) for view in views]


def _is_list(value: Any) -> bool:
    return pd.api.types.is_list_like(value, allow_sets=False)


def _as_list(value: Any) -> list[Any]:
    return list(value) if _is_list(value) else [value]


def _entry(name: str, value: Any, place: int) -> Any:
    entries = _as_list(value)
    if len(entries) != 1 and place >= len(entries):
        raise InputError(f"`{name}` has {len(entries)} entries, and none for panel {place + 1}. Give one, or one each.")
    return entries[place if len(entries) > 1 else 0]
