"""The Betti curves and the distances between groups, as coordinates for the template's SVG."""

from dataclasses import dataclass, field

import numpy as np

from .._evaluation.findings import misplaced_pairs
from .cards import Finding
from .evidence import JudgedMap, Topology
from .findings import pair_finding

MOST_GROUPS = 40  # 780 pairs
LINE_COLORS = ("#1b2430", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")  # the data's, then maps'
_WIDTH, _HEIGHT = 260, 180  # as in the template
_HOLES = ("Loops (β₁)", "Hollows (β₂)", "Higher hollows (β₃)")


@dataclass
class Chart:
    """Both axes begin at 0, and reach at least `x_most` and `y_most`."""

    title: str
    x_name: str
    y_name: str
    x_most: float
    y_most: float
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[tuple[float, float, str, Finding]] = field(default_factory=list)

    def __post_init__(self) -> None:
        from matplotlib.ticker import MaxNLocator

        x, y = (MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, most or 1) for most in (self.x_most, self.y_most))
        self.x_most, self.y_most = x[-1], y[-1]
        self.x_ticks = [(self.place(value, 0)[0], f"{value:g}") for value in x]
        self.y_ticks = [(self.place(0, value)[1], f"{value:g}") for value in y]

    def place(self, x: float, y: float) -> tuple[float, float]:
        return round(float(_WIDTH * x / self.x_most), 1), round(float(_HEIGHT * (1 - y / self.y_most)), 1)

    def add_line(self, x: np.ndarray, y: np.ndarray, color: str) -> None:
        shown = np.flatnonzero(x <= self.x_most)
        points = (self.place(x[index], y[index]) for index in shown[:: 1 + len(shown) // _WIDTH])
        self.lines.append((color, " ".join(f"{across},{down}" for across, down in points)))


def betti_charts(topology: Topology) -> list[Chart]:
    curves, density = np.array(topology.betti), topology.density
    last = density[curves.any(axis=(0, 1))].max(initial=0)
    charts: list[Chart] = []
    for title, of_dimension in zip(_HOLES, curves.transpose(1, 0, 2), strict=False):
        if charts and not of_dimension.any():
            continue
        charts.append(Chart(title, "share of pairs joined", "number of holes", last, max(of_dimension.max(), 1)))
        for curve, color in zip(of_dimension, LINE_COLORS, strict=False):
            charts[-1].add_line(density, curve, color)
    return charts


def pair_charts(maps: list[JudgedMap]) -> list[Chart]:
    """Draw all maps at one scale, in units of the median distance between groups in the data."""
    if maps[0].check.pairs.empty:
        return []
    largest = maps[0].check.groups["n_cells"].nlargest(MOST_GROUPS).index
    shown = [
        judged.check.pairs[judged.check.pairs[["first", "second"]].isin(list(largest)).all(axis=1)] for judged in maps
    ]
    unit = shown[0]["data_distance"].median() or 1
    x_most = shown[0]["data_distance"].max() / unit
    y_most = max(
        pairs["map_distance"].max() / judged.check.scale / unit for judged, pairs in zip(maps, shown, strict=True)
    )
    charts = []
    for place, (judged, pairs) in enumerate(zip(maps, shown, strict=True)):
        chart = Chart(judged.name, "distance in the data (median = 1)", "distance on the map", x_most, y_most)
        diagonal = np.array([0, min(chart.x_most, chart.y_most)])
        chart.add_line(diagonal, diagonal, "#8a93a0")
        wrong = misplaced_pairs(judged.check.pairs, judged.check.scale).index
        for pair in pairs.itertuples():
            color = "#c62828" if pair.Index in wrong or pair.false_contact or pair.false_gap else "#4a7fae"
            at = chart.place(pair.data_distance / unit, pair.map_distance / judged.check.scale / unit)
            chart.dots.append((*at, color, pair_finding(judged, place, pair)))
        charts.append(chart)
    return charts
