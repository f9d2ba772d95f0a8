"""What the plots share. matplotlib is imported only when one is drawn."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    changes_since,
)
from .._destinations import replacing
from .._errors import InputError, MissingKeyError, missing_key

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

PANEL_INCHES = 3.4
_MAP_INCHES = 4.2


def literal_text() -> AbstractContextManager[None]:
    """Keep matplotlib from reading a user's `$…$` as mathematics."""
    import matplotlib

    return matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


def map_key(adata: AnnData, basis: str) -> str:
    if (key := Catalog.of(adata).find_obsm(basis)) is None:
        raise MissingKeyError(
            f"`obsm` has no map {basis!r}, only {list(adata.obsm)}. Run `scgsne.tl.gsne(adata)` first."
        )
    return key


def panels(ax: Any, count: int) -> list["Axes"]:
    """Return the user's axes, or a new row of them."""
    from matplotlib import pyplot as plt

    if ax is None:
        ax = plt.subplots(1, count, figsize=(PANEL_INCHES * count + 0.3, PANEL_INCHES), layout="constrained")[1]
    axes = list(np.ravel(ax))
    if len(axes) != count:
        raise InputError(f"This plot has {count} panels, so `ax` must hold {count} axes, not {len(axes)}.")
    for panel in axes:
        panel.grid(visible=False)
    return axes


def legend(ax: "Axes", handles: Sequence["Artist"], **options: Any) -> None:
    """Name the handles outright: left to find them, matplotlib skips labels that begin with `_`."""
    ax.legend(handles, [str(handle.get_label()) for handle in handles], **{"frameon": False} | options)


def finish(drawn: Any, show: bool | None) -> Any:
    from matplotlib import pyplot as plt

    for ax in np.ravel(drawn)[0].get_figure(root=True).axes:
        _typeset_numbers(ax)
    if _scanpy.load().settings.autoshow if show is None else show:
        plt.show()
        return None
    return drawn


def save_figure(drawn: Any, path: Path, usual_dpi: int = 300) -> None:
    """Save the figure that holds these axes, with text that can be edited, at the user's resolution if there is one."""
    import matplotlib

    figure, dpi = np.ravel(drawn)[0].get_figure(root=True), matplotlib.rcParams["savefig.dpi"]
    with (
        matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}),
        replacing(path) as draft,
    ):
        figure.savefig(draft, dpi=usual_dpi if dpi == "figure" else dpi, bbox_inches="tight")


def _typeset_numbers(ax: "Axes") -> None:
    """Undo `literal_text` for ticks that matplotlib writes itself, since it writes powers of ten as mathematics."""
    from matplotlib.ticker import LogFormatter, LogitFormatter, ScalarFormatter

    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), ScalarFormatter | LogFormatter | LogitFormatter):
            ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
            for text in (axis.get_offset_text(), *(label for tick in ticks for label in (tick.label1, tick.label2))):
                text.set_parse_math(True)


def require_fresh(catalog: Catalog, record: Mapping[str, Any], tool: str, keys: Iterable[str]) -> None:
    """For a plot that draws what was stored on top of these maps as they are now."""
    if change := changes_since(catalog, record, keys):
        raise InputError(f"Since `scgsne.tl.{tool}` ran, {change}. Run it again before plotting.")


def stored_column(obs: Any, record: Mapping[str, Any], column: str) -> np.ndarray:
    """Return a column of `obs` for the cells that the tool used."""
    if column not in obs:
        raise missing_key(column, "`adata.obs`", obs.columns)
    return obs[column].to_numpy()[record["inputs"].get("rows", slice(None))]


def maps_and_chart(ax: Any, n_maps: int, n_dimensions: int) -> list[Any]:
    """Return the user's axes, or a new row of panels for maps followed by one for a chart."""
    from matplotlib import pyplot as plt

    if ax is None:
        figure = plt.figure(figsize=(_MAP_INCHES * (n_maps + 1), _MAP_INCHES + 0.9), layout="constrained")
        projections = ["3d" if n_dimensions == 3 else None] * n_maps + [None]
        ax = [figure.add_subplot(1, n_maps + 1, place, projection=kind) for place, kind in enumerate(projections, 1)]
    axes = panels(ax, n_maps + 1)
    if any((panel.name == "3d") != (n_dimensions == 3) for panel in axes[:-1]):
        raise InputError(f"The map has {n_dimensions} dimensions, so each axes in `ax` but the last must have as many.")
    return axes


def draw_cells(panel: Any, embedding: np.ndarray, **style: Any) -> Any:
    if panel.name == "3d":
        style |= {"depthshade": False}
        panel.computed_zorder = False  # lines and names stay in front
    size = np.clip(20_000 / len(embedding), 0.3, 14)
    return panel.scatter(*embedding.T, **({"s": size, "linewidths": 0, "rasterized": True} | style))


def color_bar(panel: Any, dots: Any, label: str) -> Any:
    return panel.figure.colorbar(
        dots, panel.inset_axes((0.15, -0.06, 0.7, 0.03)), orientation="horizontal", label=label
    )


def frame_map(panel: Any, title: str) -> None:
    panel.set(title=title, xticks=[], yticks=[], **({"zticks": []} if panel.name == "3d" else {}))
    panel.set_aspect("equal", adjustable="datalim")


def halo() -> list[Any]:
    """Return path effects that keep a line or a name legible on top of cells."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=3, foreground="white", alpha=0.85)]
