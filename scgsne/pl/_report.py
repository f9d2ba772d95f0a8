import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from anndata import AnnData

from .. import _scanpy
from .._adata.read.colors import GeneSource
from .._adata.read.source import Request
from .._adata.read.subject import Subject
from .._checks import RandomState, as_flag, as_integer, as_seed
from .._destinations import PAGE_SUFFIXES, replacing, require_destination
from .._errors import InputError, warn
from .._fast.runtime.workers import Workers
from .._report.cells import PackedCells
from .._report.document import HOW_TO_ADD, Report, holdings, render
from .._report.evidence import Evidence


def report(
    adata: AnnData,
    path: str | os.PathLike[str] | None = None,
    *,
    bases: str | Iterable[str] | None = None,
    groupby: str | None = None,
    color: str | Iterable[str] | None = None,
    sample_key: str | None = None,
    genes: bool = False,
    cell_names: bool | None = None,
    title: str | None = None,
    gene_symbols: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    max_cells: int = 200_000,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Report:
    """Write one HTML file that shows maps, and how far to believe them. It opens offline, without Python.

    Stored checks are used where they still hold, and the others are computed. `adata` is not changed.

    Parameters
    ----------
    adata
        The cells, with any 2-D map.
    path
        The `.html` file to write. One that exists is replaced. Leave it out to only show the page in a notebook.
    bases
        Keys in `obsm` of up to six 2-D maps, with or without `"X_"`. By default up to three that scgsne or
        scanpy made, or that have a conventional key such as `"X_umap"`.
    groupby
        The column of `obs` with your cell types or clusters. By default one with a conventional name, such as
        `"cell_type"` or `"leiden"`. Failing that, the cells are split into k-means clusters.
    color
        More columns of `obs`, or genes, to colour by. The file holds no others.
    sample_key
        The column of `obs` with the donors or samples. The card of an island then says in how many it is seen, and
        names the sample if it is one's alone.
    genes
        Name on each card the genes that set the island or bridge apart. The file gets their names, and no values.
    cell_names
        Whether the file holds `obs_names`, or only row numbers. Names often tell the donor, so by default they go in
        only if all are bare barcodes or running numbers.
    title
        The page's heading.
    gene_symbols, layer, use_raw
        Where to find the genes, as in :func:`scanpy.pl.embedding`.
    use_rep, n_pcs, neighbors_key
        The original data, as in :func:`scgsne.tl.compare_topology`.
    max_cells
        Of more cells than this, a sample is drawn that keeps the rare groups. The checks still use all cells.
    random_state, n_jobs
        As in :func:`scgsne.tl.gsne`.

    Returns
    -------
    The page, which a notebook shows if it is a cell's last value. Its text is in `.html`, and its file in `.path`.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.pl.report(adata, "report.html", groupby="bulk_labels", color=["phase", "CD3D"])  # doctest: +SKIP
    """
    seed, max_cells = as_seed(random_state), as_integer("max_cells", max_cells, 100, 1_000_000)
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"`path` must name an .html file, not be a {type(path).__name__}. Pass maps as `bases=`.")
    if (file := None if path is None else Path(path).expanduser()) is not None:
        require_destination(file, PAGE_SUFFIXES, [], overwrite=True)
    cell_names = None if cell_names is None else as_flag("cell_names", cell_names)
    source, request = GeneSource(gene_symbols, layer, use_raw), Request(use_rep, n_pcs, neighbors_key)

    with (
        Workers(n_jobs) as workers,
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught,
    ):
        subject = Subject.read(
            adata,
            request,
            workers,
            bases=bases,
            groupby=groupby,
            color=color,
            source=source,
            sample_key=sample_key,
            genes=as_flag("genes", genes),
            cell_names=cell_names,
        )
        _scanpy.info(f"reporting on {list(subject.maps)} against {subject.representation}")
        evidence = Evidence.gather(subject, seed, workers)
    for warning in caught:
        warn(str(warning.message), warning.category)
    # The reader too must hear what is wrong with a map, such as an unfair comparison. Other warnings may name anything.
    said = dict.fromkeys(str(warning.message) for warning in caught if warning.category is UserWarning)
    caveats = [text for text in said if any(repr(key) in text for key in subject.maps)]

    cells = PackedCells.of(subject, evidence, max_cells, seed)
    page = render(subject, evidence, cells, title, caveats)
    held = holdings(subject, cells, [judged.name for judged in evidence.maps])
    _scanpy.info("\n    ".join(["    the file holds:", *held, HOW_TO_ADD]))
    if file is not None:
        with replacing(file) as draft:
            draft.write_text(page, "utf-8", errors="backslashreplace")
        _scanpy.info(f"    finished: wrote {file}")
    return Report(page, file)
