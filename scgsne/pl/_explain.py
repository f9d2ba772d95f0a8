import textwrap
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._evaluation.explanation import Explanation
from ._canvas import PANEL_INCHES, draw_cells, finish, frame_map, legend, literal_text, panels

_COLORS = ("#d55e00", "#0072b2", "0.82")  # of the cells, of those that they are set against, and of all others
_MOST_SAMPLES, _GENES_EACH_WAY = 24, 7
_MOST_LETTERS = 28
_BINS = 40
_LOPSIDED = 15  # times as many cells as one side has, which a linear scale would hide


def explain(explanation: Explanation, *, ax: Any = None, show: bool | None = None) -> Any:
    """Draw the evidence for one feature, as a supplementary figure.

    The panels show the cells on the map, their spread along the axis that parts them in the data, their samples, and
    the genes that tell them apart. A panel for which there was no input is left out.

    Parameters
    ----------
    explanation
        What :func:`scgsne.tl.explain` returned.
    ax
        An axes for each panel. For a 3-D map the first must be 3-D.
    show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> axes = scgsne.pl.explain(scgsne.tl.explain(adata, ("bulk_labels", "CD19+ B")), show=False)  # doctest: +SKIP
    """
    from matplotlib import pyplot as plt

    if not isinstance(explanation, Explanation):
        raise InputError("Pass what `scgsne.tl.explain` returned, as in `pl.explain(tl.explain(adata, cells))`.")
    parts = {
        _draw_map: explanation.embedding,
        _draw_axis: explanation.axis,
        _draw_samples: explanation.samples,
        _draw_genes: explanation.genes,
    }
    drawers = [draw for draw, part in parts.items() if part is not None and len(part)]
    is_3d = explanation.embedding is not None and explanation.embedding.shape[1] == 3
    with literal_text():
        if ax is None:
            figure = plt.figure(figsize=(PANEL_INCHES * len(drawers) + 0.6, PANEL_INCHES + 0.6), layout="constrained")
            kinds = ["3d" if is_3d and draw is _draw_map else None for draw in drawers]
            ax = [figure.add_subplot(1, len(kinds), place, projection=kind) for place, kind in enumerate(kinds, 1)]
            figure.suptitle(textwrap.fill(explanation.sentences[0], 40 * len(drawers)), fontsize="medium")
        axes = panels(ax, len(drawers))
        if (axes[0].name == "3d") != is_3d:
            raise InputError("The first axes in `ax` must be 3-D if the map is, and only then.")
        for draw, panel in zip(drawers, axes, strict=True):
            draw(panel, explanation)
    return finish(axes, show)


def _sides(explanation: Explanation) -> list[tuple[np.ndarray, str, str]]:
    """Return the mask, colour and label of each side, and of the rest."""
    masks = explanation.cells, explanation.versus, ~explanation.cells & ~explanation.versus
    labels = explanation.names.cells or "chosen cells", explanation.names.versus or "versus", "other cells"
    return list(zip(masks, _COLORS, map(_shortened, labels), strict=True))


def _shortened(text: object) -> str:
    return name if len(name := str(text)) <= _MOST_LETTERS else f"{name[: _MOST_LETTERS - 1]}…"


def _draw_map(panel: Any, explanation: Explanation) -> None:
    embedding = np.asarray(explanation.embedding)
    size = draw_cells(panel, embedding, color=_COLORS[2]).get_sizes()[0]
    for mask, color, _ in sorted(_sides(explanation)[:2], key=lambda side: -side[0].sum()):
        draw_cells(panel, embedding[mask], color=color, s=max(size, min(1000 / mask.sum(), 6)))
    stance = {True: " agrees", False: " misleads", None: ""}[explanation.map_agrees]
    frame_map(panel, f"The map {_shortened(explanation.names.basis)!r}{stance}")
    panel.set_xlabel(f"apart on {explanation.support} of 10 new maps")


def _draw_axis(panel: Any, explanation: Explanation) -> None:
    from matplotlib.patches import Patch

    places = explanation.axis
    shown = [side for side in _sides(explanation) if side[0][places.index].any()]
    values, colors = [places[mask[places.index]] for mask, _, _ in shown], [color for _, color, _ in shown]
    low, high = np.array([side.quantile([0.01, 0.99]) for side in values]).T
    # Stacked, since only the sum of the sides can show a valley: any cut parts their colours.
    bins = int(np.clip(2 * len(places) ** 0.5, 10, _BINS))
    counts = panel.hist(values, bins, range=(low.min(), high.max()), stacked=True, color=colors)[0]
    if len(places) > _LOPSIDED * min(map(len, values[:2])):
        panel.set(yscale="log", ylim=(0.7, np.max(counts) ** 1.4))
    else:
        panel.set_ylim(0, 1.3 * np.max(counts))
    legend(panel, [Patch(color=color, label=label) for _, color, label in shown], fontsize="small", loc="upper left")
    panel.set(title=f"In the data: {explanation.verdict}", xlabel="place along the axis that parts them", xticks=[])
    panel.set_ylabel("cells" if explanation.verdict == "distinct" else "cells near the border")


def _draw_samples(panel: Any, explanation: Explanation) -> None:
    counts = pd.DataFrame(explanation.samples)
    shares = 100 * counts / counts.sum().clip(lower=1)
    shares = shares.loc[shares.sum(axis=1).nlargest(_MOST_SAMPLES).index].sort_values("cells", ascending=False)
    for column, color, offset in zip(shares, _COLORS, (-0.2, 0.2), strict=False):
        panel.barh(np.arange(len(shares)) + offset, shares[column], 0.4, color=color)
    _name_rows(panel, shares.index)
    title = "Samples" if len(shares) == len(counts) else f"{len(shares)} of {len(counts):,} samples"
    panel.set(title=title, xlabel="share of each side, in per cent")


def _draw_genes(panel: Any, explanation: Explanation) -> None:
    auc = pd.DataFrame(explanation.genes)["auc"]
    auc = pd.concat([auc[auc > 0.5].head(_GENES_EACH_WAY), auc[auc < 0.5].head(_GENES_EACH_WAY)[::-1]])
    panel.barh(range(len(auc)), auc - 0.5, left=0.5, color=np.where(auc > 0.5, *_COLORS[:2]))
    panel.axvline(0.5, color="0.4", linewidth=0.8)
    _name_rows(panel, auc.index)
    panel.set(title="Genes", xlabel="AUC (0.5 is no difference)", xlim=(0, 1))


def _name_rows(panel: Any, names: pd.Index) -> None:
    panel.set_yticks(range(len(names)), list(map(_shortened, names)), fontsize=8 if len(names) < 17 else 6.5)
    panel.set_ylim(len(names) - 0.4, -0.6)
