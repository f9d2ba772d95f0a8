"""A file in, a file out, with the checks and pictures that were asked for."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData
from scipy import sparse

from .. import tl
from .._adata.read.catalog import Catalog
from .._adata.read.graph import StoredGraph
from .._adata.read.maps import read_groups
from .._adata.read.results import (
    CHECK_KINDS,
    check_keys,
    in_words,
    is_outdated,
)
from .._adata.store.output import Output
from .._adata.store.records import kind_of, result_keys
from .._errors import InputError, warn
from .._evaluation.check import MAX_GROUPS
from .._evaluation.judge import BASELINES
from .._fast.sampling import sample_cells, stream
from ..topology._order_complex import load_engine
from .arguments import shared_options
from .exports import Exports
from .files import Writer, read_data, read_map

_SAMPLED_CELLS = 1000


def embed_file(arguments: Namespace) -> None:
    options = arguments.options
    obsm_key, uns_key = result_keys(options.get("key_added"))
    if "anchor" in options:
        options = options | {"anchor": read_map(options["anchor"], arguments.anchor_basis, obsm_key)}
    adata = read_data(arguments.input)
    exports = Exports.prepared(adata, arguments)
    if "use_rep" not in options:
        _refuse_raw_counts(adata, options)
    checks = _Checks.prepared(adata, obsm_key, arguments)
    writer = Writer.rehearsed(adata, arguments.input, arguments.output)

    tl.gsne(adata, **options)
    failure = None
    try:
        checks.run()
    except Exception as error:  # the map is finished, and may have taken long
        failure = error
    writer.write(adata)
    if failure is not None:
        raise InputError(f"The map is in {arguments.output}, but a check of it failed: {failure}") from failure
    lam = adata.uns[uns_key]["params"]["lam"]
    print(f"Wrote {arguments.output}: obsm[{obsm_key!r}] for {adata.n_obs:,} cells at lam={lam:g}")
    if held := adata.uns[uns_key].get("anchor"):
        print(f"{held['n_held']:,} cells of the anchor moved by a median of {held['median_moved']:.1%} of its radius")
    for place in checks.records.values():
        print(in_words(adata.uns[place]))
    exports.write(obsm_key)


def _refuse_raw_counts(adata: AnnData, options: dict[str, Any]) -> None:
    catalog, graph = Catalog.of(adata), StoredGraph.find(adata, options.get("neighbors_key"))
    reads_x = catalog.key_for(None, options.get("n_pcs")) in (None, "X")
    if adata.X is None or (graph and graph.use_rep) or not reads_x:
        return
    cells: Any = adata.X[sample_cells(adata.n_obs, _SAMPLED_CELLS, stream(0, "raw counts"))]
    values = cells.data if sparse.issparse(cells) else np.asarray(cells)
    if values.size and (values >= 0).all() and (values % 1 == 0).all():
        keys = ", ".join(catalog.serviceable_keys())
        raise InputError(
            "X holds raw counts, and nothing else is chosen to embed. Run sc.pp.normalize_total, sc.pp.log1p, "
            "sc.pp.highly_variable_genes and sc.pp.pca first, or name a representation with --use-rep"
            + (f": {keys}." if keys else ".")
        )


@dataclass(frozen=True)
class _Checks:
    """The checks that were asked for, of the map under `key`."""

    adata: AnnData
    key: str
    groupby: str | None
    records: dict[str, str]  # the key in `uns` of each kind of result
    shared_options: dict[str, Any]

    @classmethod
    def prepared(cls, adata: AnnData, key: str, arguments: Namespace) -> Self:
        """Refuse, before the map is made, what would fail after it."""
        records = {kind: place for kind, place in check_keys(key).items() if getattr(arguments, kind)}
        for kind, place in records.items():
            Output(adata, copy=False).claim_record(place, kind)
        if arguments.check is not None:
            read_groups(adata.obs, arguments.check, None, MAX_GROUPS)
        if arguments.topology:
            load_engine("gudhi")
        return cls(adata, key, arguments.check, records, shared_options(arguments))

    @property
    def basis(self) -> str:
        return self.key.removeprefix("X_")

    def run(self) -> None:
        adata = self.adata
        if "topology" in self.records:
            maps = Catalog.of(adata).map_keys()
            others = [name for name, key in maps.items() if _is_complete(adata.obsm[key]) and name not in BASELINES]
            tl.compare_topology(adata, list(dict.fromkeys([self.basis, *others])), **self.shared_options)
        if "check" in self.records:
            tl.check_map(adata, self.basis, groupby=self.groupby, **self.shared_options)
        if "loops" in self.records:
            tl.find_loops(adata, self.basis, **self.shared_options)
        catalog = Catalog.of(adata)
        for place, record in adata.uns.items():
            is_kept = (kind := kind_of(record)) in CHECK_KINDS and place not in self.records.values()
            if is_kept and is_outdated(catalog, record, self.key):
                warn(
                    f"`uns[{place!r}]` was kept, but describes an earlier map or earlier data. Renew it with --{kind}."
                )


def _is_complete(embedding: Any) -> bool:
    """A map that only some cells are on should not fail a run that did not ask for it."""
    return bool(np.isfinite(np.asarray(embedding, np.float64)).all())
