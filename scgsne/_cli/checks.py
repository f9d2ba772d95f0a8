"""`--topology`, `--check` and `--loops`."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData

from .. import pl, tl
from .._adata.bases import map_keys
from .._adata.freshness import changes_since
from .._adata.groups import read_groups
from .._adata.keys import kind_of
from .._adata.vacancy import require_room_for_record
from .._errors import warn
from .._evaluation.check import MAX_GROUPS
from .._evaluation.findings import format_summary
from .._evaluation.judge import BASELINES
from ..topology._order_complex import load_engine

_FLAGS = {"topology": "--topology", "check": "--check", "loops": "--loops"}


@dataclass(frozen=True)
class Checks:
    """The checks that were asked for, of the map under `key`."""

    adata: AnnData
    key: str
    groupby: str | None
    records: dict[str, str]  # the key in `uns` of each kind of result
    shared_options: dict[str, Any]

    @classmethod
    def prepared(cls, adata: AnnData, key: str, arguments: Namespace) -> Self:
        """Refuse, before the map is made, what would fail after it."""
        places = {"topology": "topology", "check": f"{key.removeprefix('X_')}_check", "loops": "loops"}
        records = {kind: place for kind, place in places.items() if getattr(arguments, kind)}
        for kind, place in records.items():
            require_room_for_record(adata, place, kind)
        if arguments.check is not None:
            read_groups(adata, arguments.check, None, MAX_GROUPS)
        if arguments.topology:
            load_engine("gudhi")
        shared = {name: value for name, value in arguments.options.items() if name in ("random_state", "n_jobs")}
        return cls(adata, key, arguments.check, records, shared)

    @property
    def basis(self) -> str:
        return self.key.removeprefix("X_")

    def run(self) -> None:
        adata = self.adata
        if "topology" in self.records:
            others = [
                name for name, key in map_keys(adata).items() if _is_complete(adata, key) and name not in BASELINES
            ]
            tl.compare_topology(adata, list(dict.fromkeys([self.basis, *others])), **self.shared_options)
        if "check" in self.records:
            tl.check_map(adata, self.basis, groupby=self.groupby, **self.shared_options)
        if "loops" in self.records:
            tl.find_loops(adata, self.basis, **self.shared_options)
        self._warn_of_outdated_results()

    def report(self) -> None:
        for kind, place in self.records.items():
            record = self.adata.uns[place]
            print(format_summary(record["summary"]) if kind == "topology" else "\n".join(record["findings"]))

    def draw(self, kind: str) -> Any:
        return (pl.check_map if kind == "check" else pl.loops)(self.adata, self.basis, show=False)

    def _warn_of_outdated_results(self) -> None:
        for place, record in self.adata.uns.items():
            if (flag := _FLAGS.get(kind_of(record) or "")) is None or place in self.records.values():
                continue
            is_older_format = "inputs" not in record and {self.basis, self.key} & set(record.get("maps", ()))
            if is_older_format or changes_since(self.adata, record, [self.key]):
                warn(f"`uns[{place!r}]` was kept, but describes an earlier map or earlier data. Renew it with {flag}.")


def _is_complete(adata: AnnData, key: str) -> bool:
    """A map that only some cells are on should not fail a run that did not ask for it."""
    return bool(np.isfinite(np.asarray(adata.obsm[key], np.float64)).all())
