"""A figure of equal panels that grows to hold their titles, legends and colour bars.

It uses no layout engine, which would shrink the maps to make room, and refuse a later `plt.tight_layout()`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._checks import as_integer

_SPLIT_INCHES = 3.0
_GAP_INCHES = 0.15
_BAR_INCHES = 0.12
_BAR_ROOM_INCHES = 0.9  # for the bar, its numbers and its name


class Grid:
    """Blocks of panels, each of which begins a row. Without `split_by` there is one block."""

    def __init__(self, n_blocks: int, count: int, options: Mapping[str, Any], *, is_split: bool) -> None:
        from matplotlib import pyplot as plt

        self._spaces = options.get("wspace"), options.get("hspace")
        self.n_columns = min(as_integer("ncols", options.get("ncols", 4), 1), count)
        rows_each = -(-count // self.n_columns)
        self._shape = np.array([self.n_columns, rows_each * n_blocks])
        self.figure = plt.figure(layout="none")
        inches, usual = self.figure.get_size_inches(), self.figure.subplotpars
        self._margins = inches * [[usual.left, usual.bottom], [1 - usual.right, 1 - usual.top]]
        self._panel = np.full(2, _SPLIT_INCHES) if is_split else inches - self._margins.sum(axis=0)
        self._arrange(self._margins, np.zeros(2))
        places, kind = self.figure.add_gridspec(*self._shape[::-1]), "3d" if options.get("projection") == "3d" else None
        self._bar_gap = _GAP_INCHES * (3 if kind else 1)  # clear of the third axis's name
        self.axes = [
            self.figure.add_subplot(places[block * rows_each * self.n_columns + place], projection=kind)
            for block in range(n_blocks)
            for place in range(count)
        ]

    def fit(self, *, with_bars: bool) -> None:
        """Widen the margins and the gaps by what reaches out of the panels. `with_bars` leaves room on the right."""
        reach = np.zeros((2, *self._shape, 2))  # before or after a panel; its column; its row from below; x or y
        for ax in self.figure.axes:
            spec: Any = ax.get_subplotspec()
            place = spec.get_topmost_subplotspec()  # a colour bar shares its panel's
            box, tight = place.get_position(self.figure).transformed(self.figure.transFigure), ax.get_tightbbox()
            assert tight is not None
            known = reach[:, place.colspan.start, -1 - place.rowspan.start]
            np.maximum(known, np.array([box.min - tight.min, tight.max - box.max]) / self.figure.dpi, out=known)
        columns, rows = reach[..., 0].max(axis=2), reach[..., 1].max(axis=1)
        margins = np.transpose([(sides[0, 0], sides[1, -1]) for sides in (columns, rows)]) + _GAP_INCHES
        margins[1, 0] = max(margins[1, 0], with_bars * (self._bar_gap + _BAR_ROOM_INCHES))
        gaps = np.array([np.max(sides[1, :-1] + sides[0, 1:], initial=0) for sides in (columns, rows)]) + _GAP_INCHES
        self._arrange(np.maximum(margins, self._margins), gaps)

    def bar_beside(self, ax: Any) -> Any:
        """Return axes in the right margin, so that a shared colour bar takes no room from any panel."""
        box, inch = ax.get_position(), 1 / self.figure.get_figwidth()
        place = (self.figure.subplotpars.right + self._bar_gap * inch, box.y0, _BAR_INCHES * inch, box.height)
        return self.figure.add_axes(place, label="<colorbar>")

    def _arrange(self, margins: np.ndarray, gaps: np.ndarray) -> None:
        spaces = [
            needed if given is None else given for given, needed in zip(self._spaces, gaps / self._panel, strict=True)
        ]
        inches = self._panel * (self._shape + (self._shape - 1) * spaces) + margins.sum(axis=0)
        self.figure.set_size_inches(*inches)
        self.figure.subplots_adjust(*(margins[0] / inches), *(1 - margins[1] / inches), *spaces)
