"""The cells that go into the page: which of them, and their values."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._adata.read.colors import Coloring
from .._adata.read.subject import Subject
from .._fast.runtime.workers import serial_blas
from .._fast.sampling import sample_cells, stream
from .._looks import category_colors, heart, heights
from .cards import Finding
from .evidence import Evidence, JudgedMap
from .packing import deflated, fine_step, pack, usual_range
from .still import MISSING, Still

N_NEIGHBORS = 14  # as in the checks
_KEPT_SHARE = 0.25  # of a sample is set aside for the rare groups
_LEAST_COLUMNS = 50
_FINE_VALUES = 2**20  # of the data; more are rounded more coarsely, to keep the file small
# The rounding step at that many values and at ten million, as a share of the distance to the last neighbour.
# A distance errs by about 0.4 of a step.
_STEPS = (0.0005, 0.025)
_SHADES = 64
_TRUST_COLORS = ["#b2182b", "#f4a259", "#a9c9dc", "#1f5f99"]
_DISTANCE_COLORS = [(0, "#1a0b3b"), (0.12, "#8b1f74"), (0.28, "#e5543c"), (0.5, "#f9c474"), (1, "#dfe2e4")]
_ANGLE_COLORS = ["#d1495b", "#edae49", "#4daa57", "#00a6b5", "#3d5fc4", "#a04cc0", "#d1495b"]


@dataclass(frozen=True)
class PackedCells:
    payload: dict[str, Any]
    rows: np.ndarray
    n_components: int
    variance_kept: float
    local_coloring: int  # its place among the colourings. The global score's and each loop's follow it.
    legends: list[dict[str, Any]]  # the colourings, with what only their keys need
    stills: list[Still]

    @classmethod
    def of(cls, subject: Subject, evidence: Evidence, max_cells: int, seed: int) -> Self:
        groups_name = subject.groupby or "k-means cluster"
        colorings = {groups_name: _as_checked(evidence.labels, subject.colorings.get(groups_name))}
        colorings |= {name: coloring for name, coloring in subject.colorings.items() if name != subject.groupby}
        labellings = [coloring.values.codes for coloring in colorings.values() if coloring.is_categorical]
        rows = sample_keeping_rare(labellings, max_cells, stream(seed, "report"))
        data, variance_kept = _rotated(subject.data[rows], seed)
        step = _reach(data, seed) * np.interp(data.size, (_FINE_VALUES, 10 * _FINE_VALUES), _STEPS)
        legends = [*(_coloring(*named, rows) for named in colorings.items()), *_scores(evidence, rows), _distance()]
        codes, places = evidence.labels.codes[rows], [framed(one.embedding[rows], one) for one in evidence.maps]
        maps = [_map(judged, points, codes, rows) for judged, points in zip(evidence.maps, places, strict=True)]
        stills = [Still.of(points, codes, legends[0], one["labels"]) for one, points in zip(maps, places, strict=True)]
        local = sum(judged.check.local[rows] for judged in evidence.maps)
        payload = {
            "names": subject.cell_names and deflated(json.dumps([subject.cell_names[row] for row in rows]).encode()),
            "rows": None if subject.cell_names else pack(np.diff(rows, prepend=0), 1),
            "maps": maps,
            "colorings": [{name: part for name, part in legend.items() if name != "key"} for legend in legends],
            "data": [pack(column, step) for column in data.T],
            "typical": int(np.argsort(local, kind="stable")[len(rows) // 2]),
            "n_neighbors": min(N_NEIGHBORS, len(rows) - 1),
        }
        return cls(payload, rows, data.shape[1], variance_kept, len(colorings), legends, stills)

    def card(self, finding: Finding, kind: str, maps: list[JudgedMap]) -> dict[str, Any]:
        """Return a finding as the page takes it: in the page's coordinates, and by the page's numbers for cells."""
        shows = dict(finding.shows)
        for name in shows.keys() & {"path", "at"}:
            shows[name] = framed(shows[name], maps[shows["map"]]).round(5).tolist()
        if "cells" in shows:
            shows["cells"] = np.flatnonzero(np.isin(self.rows, shows["cells"])).tolist()
        return {"kind": kind, **shows} | {name: getattr(finding, name) for name in ("title", "note", "mark", "facts")}


def framed(points: np.ndarray, judged: JudgedMap) -> np.ndarray:
    """Return points of a map in the page's coordinates, where the map fills most of −1 to 1 at one scale."""
    low, high = judged.bounds
    return (points - (low + high) / 2) * 1.84 / ((high - low).max() or 1)


def sample_keeping_rare(labellings: list[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """Return sorted rows: up to one quota from every category of every labelling, and the rest at random."""
    if (n_cells := len(labellings[0])) <= size:
        return np.arange(n_cells)
    order = rng.permutation(n_cells)
    quota = max(1, int(_KEPT_SHARE * size / sum(len(np.unique(codes)) for codes in labellings)))
    turns = np.min([pd.Series(order).groupby(codes[order]).cumcount() for codes in labellings], axis=0)
    return np.sort(order[np.argsort(np.minimum(turns, quota), kind="stable")[:size]])


def _rotated(data: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Return principal components, which keep the distances and name no gene, and their share of the variance."""
    from sklearn.utils.extmath import randomized_svd

    centred = data - data.mean(axis=0, dtype=np.float64)
    count = min(*data.shape, max(_LEAST_COLUMNS, _FINE_VALUES // len(data)))
    with serial_blas():
        if data.shape[1] <= 4 * count:
            axes = np.linalg.eigh(centred.T @ centred)[1][:, : -count - 1 : -1]
        else:
            axes = randomized_svd(centred, count, random_state=int(stream(seed, "report axes").integers(2**31)))[2].T
        rotated = centred @ axes
    return rotated, float(rotated.var(axis=0).sum() / (centred.var(axis=0).sum() or 1))


def _reach(data: np.ndarray, seed: int) -> float:
    """Return how far the last neighbour lies from a cell in a dense place."""
    from sklearn.metrics import pairwise_distances

    with serial_blas():
        data = data - np.median(
            data[::100], axis=0
        )  # a far cell draws the mean away, and the squares lose their digits
        distances = pairwise_distances(data[sample_cells(len(data), 50, stream(seed, "report reach"))], data)
    last = min(N_NEIGHBORS, len(data) - 1)
    reach = np.quantile(np.partition(distances, last, axis=1)[:, last], 0.25)
    return float(max(reach, 1e-5 * np.median(distances)) or 1e-5 * distances.max() or 1)  # copies have no reach


def _map(judged: JudgedMap, points: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    members = pd.Series(codes).groupby(codes).indices
    largest_first = sorted(members.keys() - {-1}, key=lambda code: (-len(members[code]), code))
    width = max(np.ptp(usual_range(axis)) for axis in points.T) or 1
    step = width * (2**-15.9 if len(points) > 50_000 else 2**-20)
    return {
        "name": judged.name,
        "closest": width / 500,  # how far the reader can zoom in
        "islands": pack(judged.check.island.codes[rows], 1),
        "axes": [pack(axis, step) for axis in points.T],
        "labels": [{"code": int(code), "at": heart(points[members[code]]).round(4).tolist()} for code in largest_first],
    }


def _as_checked(labels: pd.Categorical, column: Coloring | None) -> Coloring:
    """Give the groups of the checks, which are text and all in use, the colours of their column."""
    if column is None or not column.is_categorical:
        return Coloring(labels)
    names = [str(name) for name in column.values.categories]
    colors = dict(zip(names, category_colors(column.stored_colors, len(names)), strict=True))
    return Coloring(labels, [colors.get(name) for name in labels.categories])


def _coloring(name: str, coloring: Coloring, rows: np.ndarray) -> dict[str, Any]:
    if coloring.is_categorical:
        colors = category_colors(coloring.stored_colors, len(coloring.values.categories))
        labels = coloring.values[rows].remove_unused_categories()  # a subset must not name what it lacks
        names, sizes = [str(category) for category in labels.categories], np.bincount(labels.codes[labels.codes >= 0])
        colors = [colors[code][:7] for code in coloring.values.categories.get_indexer(labels.categories)]  # opaque
        key: list[tuple[Any, ...]] = list(zip(range(len(names)), names, colors, sizes, strict=True))
        return {
            "name": name,
            "categories": names,
            "colors": colors,
            "heights": heights(sizes).tolist(),
            "values": [pack(np.where(labels.codes < 0, np.nan, labels.codes), 1)],
            "key": key + [("NaN", "no value", MISSING, len(rows) - sizes.sum())] * bool(sizes.sum() < len(rows)),
        }
    values = coloring.values[rows]
    known = values[np.isfinite(values)]
    known = known if len(known) else np.zeros(1)
    low, high = usual_range(known)
    if len(known) > 1000 and np.ptp(inner := np.quantile(known, [0.001, 0.999], method="nearest").clip(low, high)) > 0:
        low, high = inner.tolist()
    is_cut = low > known.min() or high < known.max()
    return {
        "name": name,
        "values": [pack(values, fine_step(values, 2**12))],
        "range": [low, high],
        "ends": [f"{end:,.0f}" if 100 <= abs(end) < 1e9 else f"{end:.3g}" for end in (low, high)],
        "note": "Values beyond the ends have the colours of the ends." * bool(is_cut),
        **_ramp("viridis", "high", has_gaps=not np.isfinite(values).all()),
    }


def _scores(evidence: Evidence, rows: np.ndarray) -> list[dict[str, Any]]:
    trust = {**_ramp(_TRUST_COLORS, "low"), "range": [0, 1], "ends": ["0, badly placed", "1, well placed"]}
    # Rounded down, so that the page finds the same cells under the threshold as the checks do.
    local = [pack(np.floor(100 * judged.check.local[rows]) / 100 + 1e-9, 0.01) for judged in evidence.maps]
    global_ = [pack(judged.check.global_[rows].round(2), 0.01) for judged in evidence.maps]
    angles = [] if evidence.loops is None else evidence.loops.angles.values()
    return [
        {
            "name": "Placement among neighbours",
            "values": local,
            "note": "Does a cell lie among its true neighbours? In a large, even cluster, 0.5 is usual on any map.",
            **trust,
        },
        {
            "name": "Placement overall",
            "values": global_,
            "note": "Is a cell at the right distances from all the others? This is a rank correlation.",
            **trust,
        },
        *(
            {
                "name": f"Angle on loop {number}",
                "values": [pack(np.degrees(values[rows]).round(), 1)],
                "range": [0, 360],
                "ends": ["0°", "360°"],
                "note": "The start and the direction are arbitrary.",
                **_ramp(_ANGLE_COLORS, "none", has_gaps=True),
            }
            for number, values in enumerate(angles, 1)
        ),
    ]


def _distance() -> dict[str, Any]:
    """The page computes the values when a cell is picked."""
    note = "From the picked cell. Click another cell to measure from that."
    return {
        "name": "Distance in the data",
        "values": [],
        "ends": ["near", "far"],
        "note": note,
        **_ramp(_DISTANCE_COLORS, "low"),
    }


def _ramp(colors: str | list[Any], on_top: str, *, has_gaps: bool = False) -> dict[str, Any]:
    from matplotlib import colormaps
    from matplotlib.colors import LinearSegmentedColormap, to_hex

    ramp = colormaps[colors] if isinstance(colors, str) else LinearSegmentedColormap.from_list("", colors)
    shades = [to_hex(ramp(share)) for share in np.linspace(0, 1, _SHADES)]
    return {"colors": shades, "on_top": on_top, "has_gaps": has_gaps}
