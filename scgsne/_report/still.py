"""A map as a picture with names on it, for a reader whose browser runs no script, as in the preview of a mail."""

import io
from base64 import b64encode
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

SIDE = 400  # of the template's SVG, in its own units
MISSING = "#b9bec6"  # as in page/looks.js
_PIXELS = 1000
_MOST_LABELS, _LONGEST_LABEL = 30, 28
_LETTER, _LINE = 7, 12  # about the width of a letter, and the height of a name


@dataclass(frozen=True)
class Still:
    png: str  # in base 64
    labels: list[tuple[float, float, str]]

    @classmethod
    def of(cls, points: np.ndarray, codes: np.ndarray, groups: dict[str, Any], labels: list[dict[str, Any]]) -> Self:
        """`groups` and `labels` are as the page gets them."""
        return cls(_drawn(points, codes, groups), _placed(labels[:_MOST_LABELS], groups))


def on_still(at: list[float]) -> tuple[float, float]:
    return round(SIDE / 2 * (1 + at[0]), 1), round(SIDE / 2 * (1 - at[1]), 1)


def _drawn(points: np.ndarray, codes: np.ndarray, groups: dict[str, Any]) -> str:
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.colors import to_rgba_array
    from matplotlib.figure import Figure
    from PIL import Image

    heights = np.append(groups["heights"], -1)[codes]
    order = np.lexsort([np.random.default_rng(0).random(len(codes)), heights])
    colors = to_rgba_array([*groups["colors"], MISSING], alpha=0.9)[codes[order]]
    width = 2 * np.clip(0.34 / np.sqrt(len(points)), 0.0014, 0.007) * _PIXELS
    with style.context("default"):  # the user's style may be dark
        canvas = FigureCanvasAgg(Figure((_PIXELS / 72,) * 2, dpi=72))
        ax = canvas.figure.add_axes((0, 0, 1, 1), xlim=(-1, 1), ylim=(-1, 1))
        ax.set_axis_off()
        ax.scatter(points[order, 0], points[order, 1], s=width**2, c=colors, linewidths=0)
        canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(file := io.BytesIO(), "png")
    return b64encode(file.getvalue()).decode()


def _placed(labels: list[dict[str, Any]], groups: dict[str, Any]) -> list[tuple[float, float, str]]:
    """Leave out a name that would cover another."""
    placed: list[tuple[float, float, str]] = []
    for label in labels:
        text, (x, y) = groups["categories"][label["code"]], on_still(label["at"])
        text = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
        x = float(np.clip(x, _LETTER * len(text) / 2, SIDE - _LETTER * len(text) / 2))
        y = max(y - _LINE * (groups["heights"][label["code"]] > 0), _LINE / 2)  # a rare group would lie under its name
        if not any(abs(x - a) < _LETTER * len(text + other) / 2 and abs(y - b) < _LINE for a, b, other in placed):
            placed.append((x, y, text))
    return placed
