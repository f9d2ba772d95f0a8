from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.accessors import plain_key
from .._adata.read.catalog import Catalog, Representation
from .._adata.read.results import (
    check_keys,
    stored_result,
)
from .._evaluation.findings import misplaced_pairs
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

_TITLES = {"local": "Is each cell among its neighbours?", "global": "Is it at the right distances?"}
_FAULTS = {"false island": "#d62728", "false bridge": "#e317c8", "false gap": "#ff7f0e", "false contact": "#e317c8"}
_MOST_NAMED_GROUPS, _MOST_NAMED_PAIRS, _MOST_NAMED_FAULTS = 25, 5, 6


def check_map(
    adata: AnnData, basis: str = "gsne", *, key: str | None = None, ax: Any = None, show: bool | None = None
) -> Any:
    """Draw where a map is wrong, as one figure.

    The first two panels colour the cells by their local and global scores, dark where the map cannot be trusted.
    On the first, each false island is outlined, with a line to where its cells belong, and the cells of each false
    bridge are marked. Dashes cross the false gaps. The third panel has a dot for each pair of groups, and names the
    worst.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.check_map`.
    basis
        The map that was checked.
    key
        The `key_added` of the check, if it had one. The check then knows its own map.
    ax
        Three axes. For a 3-D map the first two must be 3-D.
    show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.check_map(adata, "umap", groupby="bulk_labels")
    >>> axes = scgsne.pl.check_map(adata, "umap", show=False)
    """
    catalog = Catalog.of(adata)
    record = stored_result(adata, check_keys(str(plain_key(basis, "obsm")))["check"] if key is None else key, "check")
    params = record["params"]
    obsm_key = map_key(adata, str(params["basis"]))
    require_fresh(catalog, record, "check_map", [obsm_key])
    embedding = catalog.map(obsm_key).values(record["inputs"].get("rows"))
    scores = {name: stored_column(adata.obs, record, f"{params['obs_prefix']}_{name}") for name in _TITLES}

    with literal_text():
        axes = maps_and_chart(ax, 2, embedding.shape[1])
        for panel, (name, values) in zip(axes, scores.items(), strict=False):
            worst_last = np.argsort(-values)
            dots = draw_cells(panel, embedding[worst_last], c=values[worst_last], cmap="viridis", vmin=0, vmax=1)
            label = f"{name} score of {obsm_key.removeprefix('X_')} (higher is better)"
            color_bar(panel, dots, label)
            frame_map(panel, _TITLES[name])
        _draw_faults(axes[0], adata, record, catalog.map(obsm_key))
        _name_groups(axes[1], record, np.ptp(embedding, axis=0).max())
        _draw_pairs(axes[2], record["pairs"], float(record["scale"]))
    return finish(axes, show)


def _draw_faults(panel: Any, adata: AnnData, record: Mapping[str, Any], basis: Representation) -> None:
    false = {kind: record[kind].query("verdict == 'false'").index for kind in ("islands", "bridges")}
    rows = record["inputs"].get("rows", np.arange(adata.n_obs))
    column = f"{record['params']['obs_prefix']}_island"
    cells = {
        "false island": {name: rows[stored_column(adata.obs, record, column) == name] for name in false["islands"]},
        "false bridge": {name: np.sort(record["bridge_cells"][name]) for name in false["bridges"]},
    }
    handles = []
    for fault, features in cells.items():
        if features:
            points = basis.values(np.unique(np.concatenate(list(features.values()))))
            # Wide dots beneath the cells outline them, and leave their scores to be seen.
            style = {"color": _FAULTS[fault], "marker": "o", "markersize": 8, "linestyle": "", "zorder": 0.5}
            handles += panel.plot(*points.T, label=fault, rasterized=True, **style)
        for name, chosen in list(features.items())[:_MOST_NAMED_FAULTS]:
            points = basis.values(chosen)
            corner = points[points[:, 1].argmax()]
            text = panel.text(
                *corner,
                f"{name}\n",
                fontsize=8,
                ha="center",
                va="bottom",
                linespacing=0.6,
                color=_FAULTS[fault],
                path_effects=halo(),
            )
            text.set_in_layout(False)
    lines = {"linewidth": 1.4, "path_effects": halo()}
    if len(record["tears"]):
        panel.plot(*_joined(record["tears"]).T, color=_FAULTS["false island"], **lines)
    if len(record["gaps"]):
        style = {"color": _FAULTS["false gap"], "marker": ".", "linestyle": "--"}
        handles += panel.plot(*_joined(record["gaps"]).T, label="false gap", **style, **lines)
    if handles:
        legend(panel, handles, fontsize="small", loc="best")


def _joined(lines: np.ndarray) -> np.ndarray:
    """Return pairs of ends as one broken line."""
    return np.pad(lines, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, lines.shape[2])


def _name_groups(panel: Any, record: Mapping[str, Any], width: float) -> None:
    """Name the largest groups, leaving out a name that would lie on another."""
    names, centres = record["groups"].index, record["centres"]
    half_a_letter = width * np.array([0.011, 0.02])
    named: list[int] = []
    for group in np.argsort(-record["groups"]["n_cells"].to_numpy(), kind="stable")[:_MOST_NAMED_GROUPS]:
        room = [half_a_letter * (len(names[group]) + len(names[other]), 2) for other in named]
        if not named or not (np.abs(centres[named, :2] - centres[group, :2]) < room).all(axis=1).any():
            named.append(group)
            text = panel.text(*centres[group], names[group], fontsize=7, ha="center", va="center", path_effects=halo())
            text.set_in_layout(False)


def _draw_pairs(panel: Any, pairs: pd.DataFrame, scale: float) -> None:
    def places(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        return rows["data_distance"], rows["map_distance"] / scale

    size = np.clip(4000 / max(len(pairs), 1), 1, 22)
    panel.scatter(*places(pairs), s=size, color="0.6", linewidths=0, rasterized=len(pairs) > 5000)
    flagged = {fault: pairs[pairs[fault.replace(" ", "_")]] for fault in ("false gap", "false contact")}
    for fault, rows in flagged.items():
        panel.scatter(*places(rows), s=max(size, 8), color=_FAULTS[fault], linewidths=0)
    panel.axline((0, 0), slope=1, color="0.4", linewidth=0.8)

    by_distortion = [rows.sort_values("distortion", key=np.abs, ascending=False) for rows in flagged.values()]
    worst = pd.concat([*(rows.head(2) for rows in by_distortion), misplaced_pairs(pairs, scale)])
    worst = worst[~worst.index.duplicated()].head(_MOST_NAMED_PAIRS)
    entries = []
    for number, (pair, x, y) in enumerate(zip(worst.itertuples(), *places(worst), strict=True), 1):
        panel.scatter(x, y, s=size + 8, facecolor="none", edgecolor="black", linewidths=0.8)
        panel.annotate(str(number), (x, y), (4, 3), textcoords="offset points", fontsize=8, path_effects=halo())
        faults = "".join(f", {fault}" for fault, rows in flagged.items() if pair.Index in rows.index)
        entries.append(f"{number}  {pair.first} – {pair.second} (×{2**pair.distortion:.2g}{faults})")
    below = {"xycoords": ("axes fraction", panel.xaxis.label), "textcoords": "offset points", "va": "top"}
    panel.annotate("\n".join(entries), (0, 0), (0, -5), fontsize=8, **below)
    panel.set(xlabel="distance in the data", ylabel="distance on the map, rescaled", title="Pairs of groups")
    panel.set(xlim=(0, None), ylim=(0, None))
