from collections.abc import Iterable

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.read.catalog import Catalog
from .._adata.read.maps import Comparison, masked_rows, named_maps
from .._adata.read.source import Request
from .._adata.store.output import Output
from .._adata.store.records import as_key
from .._checks import RandomState, as_integer, as_seed
from .._evaluation.findings import loop_findings
from .._evaluation.loop_search import MIN_CELLS, LoopReport
from .._evaluation.survey import Survey
from .._fast.runtime.workers import Workers


def find_loops(
    adata: AnnData,
    bases: str | Iterable[str] | None = None,
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    mask_obs: str | np.ndarray | None = None,
    n_resamples: int = 10,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the loops of the data, such as a cell cycle, place each cell on them, and say which maps show them.

    A loop is reported if more than half of the resamples find it, with the same cells in the same order, and if
    neighbouring cells lead all the way round it. :func:`scgsne.pl.loops` draws the result.

    Parameters
    ----------
    adata
        The cells, at least 50.
    bases
        Keys in `obsm` of 2-D or 3-D maps, with or without `"X_"`. By default every map, and there need not be one.
        Pass `[]` to look at the data only.
    use_rep, n_pcs, neighbors_key, mask_obs
        The original data and the cells to use, as in :func:`compare_topology`.
    n_resamples
        The number of random halves of the cells that are searched, from 3 to 100.
    random_state, n_jobs, copy
        As in :func:`gsne`.
    key_added
        Store the tables under this key of `uns`, and the angles as `"<key_added>_loop1_angle"` and so on.

    Returns
    -------
    `None`, or the copy. These fields are set:

    `uns["loops"]["summary"]`
        A row a loop, and none if there is none. `support` is the share of resamples that find it. `persistence` is
        the length of its bar, in the data's own units. `n_cells` lie on it. `kept_<basis>` is the share of
        resamples in which that map shows the loop, closed, on those cells.
    `uns["loops"]["unclear"]`
        A row for each ring of separate clusters, which only their tails or doublets join. It is not counted as a loop.
    `uns["loops"]["artefacts"]`
        A row for each loop that only a map shows, with that map's `basis`.
    `uns["loops"]["findings"]`
        The sentences of the log.
    `obs["loop1_angle"]`, `obs["loop2_angle"]`, …
        Each cell's place on the loop, from 0 to 2π, or NaN if it is off the loop. The start and the direction
        are arbitrary.

    Examples
    --------
    >>> import anndata, numpy as np, scgsne
    >>> rng = np.random.default_rng(0)
    >>> phase = rng.uniform(0, 2 * np.pi, 400)
    >>> ring = np.column_stack([np.cos(phase), np.sin(phase)]) @ rng.normal(size=(2, 20))
    >>> adata = anndata.AnnData(ring + rng.normal(0, 0.5, ring.shape))
    >>> scgsne.tl.find_loops(adata)
    >>> adata.uns["loops"]["summary"][["support", "n_cells"]]
           support  n_cells
    loop1      1.0      400
    """
    output, catalog = Output(adata, copy), Catalog.of(adata)
    seed, n_resamples = as_seed(random_state), as_integer("n_resamples", n_resamples, 3, 100)
    uns_key = "loops" if key_added is None else as_key("key_added", key_added)
    prefix = "" if uns_key == "loops" else f"{uns_key}_"
    output.claim_record(uns_key, "loops")
    earlier_loops = adata.uns[uns_key]["summary"].index if uns_key in adata.uns else ()
    maps = {name.removeprefix("X_"): catalog.map(key, to_draw=True) for name, key in named_maps(catalog, bases).items()}
    rows = masked_rows(adata.obs, mask_obs)

    with Workers(n_jobs) as workers:
        given = Comparison.read(adata, maps, Request(use_rep, n_pcs, neighbors_key), rows, workers, MIN_CELLS)
        _scanpy.info(f"searching for loops in {given.source.representation}")
        report = LoopReport.run(Survey(given.data, workers), given.maps, n_resamples, seed)

    columns = {f"{prefix}{name}_angle": given.for_all_cells(angles) for name, angles in report.angles.items()}
    obsolete = [f"{prefix}{name}_angle" for name in earlier_loops]
    sentences = loop_findings(report.summary, report.unclear, report.artefacts)
    record = given.record(
        "loops",
        {"n_resamples": n_resamples, "obs_prefix": prefix, "random_state": seed},
        summary=report.summary,
        unclear=report.unclear,
        artefacts=report.artefacts,
        findings=np.array(sentences, object),
        diagram=report.diagram,
        marked_bars=report.marked_bars,
        artefact_paths=report.artefact_paths,
    )
    for sentence in sentences:
        _scanpy.info(f"    {sentence}")
    _scanpy.info(f"    finished: added `uns[{uns_key!r}]`" + "".join(f", `obs[{column!r}]`" for column in columns))
    return output.write(
        {uns_key: record}, obs=columns, obsolete_obs=obsolete, new_pca=given.source.representation.new_pca
    )
