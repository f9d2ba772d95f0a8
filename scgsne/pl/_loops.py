from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    stored_result,
)
from .._errors import missing_key
from .._evaluation.sightings import path_on
from ._canvas import (
    color_bar,
    draw_cells,
    finish,
    frame_map,
    halo,
    legend,
    literal_text,
    map_key,
    maps_and_chart,
    require_fresh,
    stored_column,
)


def loops(
    adata: AnnData,
    basis: str | None = None,
    *,
    loop: str | None = None,
    key: str = "loops",
    ax: Any = None,
    show: bool | None = None,
) -> Any:
    """Draw a loop of the data on a map, beside the persistence diagram with its bar marked.

    Cells are coloured by their angle, and are grey off the loop. A loop that only this map shows is a dashed line.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.find_loops`.
    basis
        The map. By default g-SNE, or else the first that was searched. With no map at all, the data are drawn in
        the plane of the loop.
    loop
        A row of the summary, such as `"loop2"`. By default the first.
    key
        Where in `uns` the result is stored.
    ax
        Two axes. For a 3-D map the first must be 3-D.
    show
        As in scanpy.

    Examples
    --------
    >>> import anndata, numpy as np, scgsne
    >>> phase = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
    >>> adata = anndata.AnnData(np.column_stack([np.cos(phase), np.sin(phase)]))
    >>> scgsne.tl.find_loops(adata)
    >>> axes = scgsne.pl.loops(adata, show=False)
    """
    catalog, record = Catalog.of(adata), stored_result(adata, key, "loops")
    summary, rows, prefix = record["summary"], record["inputs"].get("rows"), record["params"]["obs_prefix"]
    if loop is not None and loop not in list(summary.index):
        raise missing_key(loop, "the result of `scgsne.tl.find_loops`", summary.index)
    loop = loop or next(iter(summary.index), None)
    obsm_key = _default_map(catalog, record) if basis is None else map_key(adata, basis)
    require_fresh(catalog, record, "find_loops", [obsm_key] if obsm_key else [])
    angles = None if loop is None else stored_column(adata.obs, record, f"{prefix}{loop}_angle")
    if obsm_key is None:
        name, embedding = "the data", _plane(catalog.recorded(record["params"]).read(rows), angles)
    else:
        name, embedding = obsm_key.removeprefix("X_"), catalog.map(obsm_key, to_draw=True).values(rows)

    with literal_text():
        axes = maps_and_chart(ax, 1, embedding.shape[1])
        _draw_loop(axes[0], embedding, angles)
        _draw_artefacts(axes[0], record, name)
        kept = f", kept in {summary.loc[loop, f'kept_{name}']:.0%}" if loop and f"kept_{name}" in summary else ""
        frame_map(axes[0], f"{loop} on {name}{kept}" if loop else f"{name}: no loop found in the data")
        _draw_diagram(axes[1], record, loop)
    return finish(axes, show)


def _default_map(catalog: Catalog, record: Mapping[str, Any]) -> str | None:
    searched = [column.removeprefix("kept_") for column in record["summary"].filter(regex="^kept_")]
    keys = (catalog.find_obsm(name) for name in sorted(searched, key=lambda name: name != "gsne"))
    return next(filter(None, keys), None)


def _plane(data: np.ndarray, angles: np.ndarray | None) -> np.ndarray:
    """Return the data seen along the loop's axis, or their first two columns if there is no loop."""
    if angles is None:
        return data[:, [0, min(1, data.shape[1] - 1)]]
    on_loop = np.isfinite(angles)
    waves = np.column_stack([np.cos(angles), np.sin(angles), np.ones(len(angles))])[on_loop]
    return data @ np.linalg.qr(np.linalg.lstsq(waves, data[on_loop])[0][:2].T)[0]


def _draw_loop(panel: Any, embedding: np.ndarray, angles: np.ndarray | None) -> None:
    cells = draw_cells(panel, embedding, color="0.8")
    if angles is None:
        return
    on_loop = np.isfinite(angles)
    style = {"c": angles[on_loop], "cmap": "hsv", "vmin": 0, "vmax": 2 * np.pi, "s": cells.get_sizes()[0]}
    dots = draw_cells(panel, embedding[on_loop], **style)
    bar = color_bar(panel, dots, "angle on the loop")
    bar.set_ticks([0, np.pi, 2 * np.pi], labels=["0", "π", "2π"])
    panel.plot(*path_on(embedding, angles).T, color="black", linewidth=1.4, path_effects=halo())


def _draw_artefacts(panel: Any, record: Mapping[str, Any], basis: str) -> None:
    style = {"color": "#d62728", "linestyle": "--", "label": "only on this map", "path_effects": halo()}
    artefacts = record["artefacts"].index[record["artefacts"]["basis"] == basis]
    if lines := [panel.plot(*record["artefact_paths"][name].T, **style)[0] for name in artefacts]:
        legend(panel, lines[:1], fontsize="small", loc="best")


def _draw_diagram(panel: Any, record: Mapping[str, Any], loop: str | None) -> None:
    bars = record["diagram"]
    panel.scatter(*bars.T, s=12, color="0.5", linewidths=0)
    for (name, row), (birth, death) in zip(record["summary"].iterrows(), record["marked_bars"], strict=True):
        color = "#d62728" if name == loop else "black"
        panel.plot([birth, birth], [birth, death], color=color, marker="o", markevery=[1], linewidth=1.2)
        label = f"{name}, support {row['support']:.0%}"
        panel.annotate(label, (birth, death), (7, 0), textcoords="offset points", va="center", color=color, fontsize=9)
    top = 1.1 * np.vstack([bars, record["marked_bars"]]).max(initial=0) or 1
    panel.plot([0, top], [0, top], color="0.4", linewidth=0.8)
    panel.set(xlim=(0, top), ylim=(0, top), title="Holes in the data")
    panel.set(xlabel="distance at which a loop closes (birth)", ylabel="distance at which it fills in (death)")
