"""The plots of `compare_topology`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from anndata import AnnData

from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    changes_since,
    stored_result,
)
from .._checks import as_integer
from .._errors import missing_key, warn
from .._evaluation.judge import BASELINES
from ._canvas import finish, legend, literal_text, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def betti_curves(
    adata: AnnData,
    bases: str | Iterable[str] | None = None,
    *,
    key: str = "topology",
    ax: Any = None,
    show: bool | None = None,
) -> Any:
    """Draw the mean Betti curves of the data and each map, a panel a dimension, with bands of two standard errors.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.compare_topology`.
    bases
        Rows of its summary; by default all but the baselines.
    key
        Where in `uns` it stored its result.
    ax
        One axes for each dimension.
    show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.compare_topology(adata, n_samples=3, sample_size=50)
    >>> drawn = scgsne.pl.betti_curves(adata, show=False)
    """
    record = _stored(adata, key)
    shapes, density = _compared_shapes(record, bases), record["density"]
    with literal_text():
        axes = panels(ax, len(record["data"]["betti"]))
        for row, panel in enumerate(axes):
            for label, shape, color in shapes:
                mean, band = shape["betti"][row], 2 * shape["betti_se"][row]
                panel.plot(density, mean, color=color, label=label, linewidth=1.2)
                panel.fill_between(density, (mean - band).clip(0), mean + band, color=color, alpha=0.2, linewidth=0)
            panel.set(xlabel="edge density", ylabel=f"β{row + 1}", title=("loops", "voids", "3-D holes")[row])
            panel.set_ylim(bottom=0)
        legend(axes[0], axes[0].get_lines()[-len(shapes) :])
    return finish(axes, show)


def persistence_diagram(
    adata: AnnData,
    bases: str | Iterable[str] | None = None,
    *,
    sample: int | None = None,
    key: str = "topology",
    ax: "Axes | None" = None,
    show: bool | None = None,
) -> Any:
    """Draw the loops of the data and each map. A real loop is a point far above the diagonal in most samples.

    Parameters
    ----------
    adata, bases, key
        As in :func:`betti_curves`.
    sample
        Draw only this sample, counted from 0, instead of all on top of each other.
    ax, show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.compare_topology(adata, n_samples=3, sample_size=50)
    >>> drawn = scgsne.pl.persistence_diagram(adata, show=False)
    """
    record = _stored(adata, key)
    shapes = _compared_shapes(record, bases)
    if sample is not None:
        as_integer("sample", sample, 0, len(record["samples"]) - 1)
    with literal_text():
        (panel,) = panels(ax, 1)
        handles = []
        for label, shape, color in shapes:
            bars = shape["diagram"] if sample is None else shape["diagram"][shape["diagram_sample"] == sample]
            handles.append(
                panel.scatter(bars[:, 0], bars[:, 1], s=9, color=color, alpha=0.6, linewidths=0, label=label)
            )
        top = max(*panel.get_xlim(), *panel.get_ylim())
        panel.plot([0, top], [0, top], color="grey", linewidth=0.8)
        panel.set(xlim=(0, top), ylim=(0, top), aspect="equal", title="loops (H1)")
        panel.set(xlabel="birth (edge density)", ylabel="death (edge density)")
        legend(panel, handles, loc="lower right", markerscale=2)
    return finish(panel, show)


def _stored(adata: AnnData, key: str) -> Mapping[str, Any]:
    record = stored_result(adata, key, "topology")
    if change := changes_since(Catalog.of(adata), record):
        warn(
            f"Since `scgsne.tl.compare_topology` ran, {change}. "
            "The plot shows the old result; run it again for a new one."
        )
    return record


def _compared_shapes(record: Mapping[str, Any], bases: str | Iterable[str] | None) -> list[tuple[str, Any, str]]:
    """Return a label, stored shape and colour for the data and each chosen map. A map keeps its colour."""
    compared = list(record["summary"].index)
    names = [name for name in compared if name not in BASELINES] if bases is None else bases
    names = [names] if isinstance(names, str) else list(names)
    for name in set(names) - set(compared):
        raise missing_key(name, "the result of `scgsne.tl.compare_topology`", compared)
    return [
        ("data", record["data"], "black"),
        *((name, record["maps"][name], f"C{compared.index(name)}") for name in names),
    ]
