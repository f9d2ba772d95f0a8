"""The files that go with the output: plots, the report and the coordinates."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from anndata import AnnData

from .. import _scanpy, pl
from .._adata.read.catalog import Catalog
from .._adata.read.colors import GeneSource, read_coloring
from .._adata.read.harmless import usual_maps
from .._errors import InputError
from ..pl._canvas import save_figure
from ..pl._gsne import is_gsne
from .arguments import PLOT_DPI, plot_paths, shared_options
from .coordinates import require_names, write_coordinates


@dataclass(frozen=True)
class Exports:
    adata: AnnData
    arguments: Namespace

    @classmethod
    def prepared(cls, adata: AnnData, arguments: Namespace, is_coming: Callable[[str], bool] | None = None) -> Self:
        """Refuse, before the map is made, what would fail after it. `is_coming` tells the columns that the run adds."""
        if arguments.plot is not None or arguments.report is not None:
            _scanpy.load()
        for color in arguments.color:
            if is_coming is None or not is_coming(color):
                read_coloring(adata, color, GeneSource(arguments.gene_symbols))
        if arguments.coordinates is not None:
            require_names(adata.obs_names)
        return cls(adata, arguments)

    def write(self, key: str) -> None:
        """Call it once the output is written, since plots add colours to `uns`. One failure spares the other files."""
        arguments, failures = self.arguments, []
        jobs: list[tuple[Path | None, Callable[[str, Path], None]]] = [
            (arguments.coordinates, self._coordinates),
            *((path, partial(self._plot, kind)) for kind, path in plot_paths(arguments).items()),
            (arguments.report, self._report),
        ]
        for path, write in jobs:
            if path is None:
                continue
            try:
                write(key, path)
            except Exception as error:
                failures.append(f"{path} failed: {error}")
            else:
                print(f"Wrote {path}")
        if failures:
            raise InputError(f"The map is in {arguments.output}, but {' And '.join(failures)}")

    def _coordinates(self, key: str, path: Path) -> None:
        name = key.removeprefix("X_")
        basis = "gsne" if is_gsne(self.adata, key) and "gsne" not in name.lower() else name
        write_coordinates(path, self.adata.obs_names, np.asarray(self.adata.obsm[key]), basis)

    def _plot(self, kind: str, key: str, path: Path) -> None:
        if kind == "map":
            projection = "3d" if self.adata.obsm[key].shape[1] == 3 else "2d"
            drawn = pl.gsne(self.adata, basis=key, projection=projection, show=False, **self._colors)
        else:
            drawn = (pl.check_map if kind == "check" else pl.loops)(self.adata, key.removeprefix("X_"), show=False)
        save_figure(drawn, path, PLOT_DPI)

    def _report(self, key: str, path: Path) -> None:
        bases = list(usual_maps(Catalog.of(self.adata), first=key)[0].values())
        asked = {"groupby": self.arguments.check, "cell_names": self.arguments.cell_names}
        pl.report(self.adata, path, bases=bases, **asked, **self._colors, **shared_options(self.arguments))

    @property
    def _colors(self) -> dict[str, Any]:
        return {"color": self.arguments.color or None, "gene_symbols": self.arguments.gene_symbols}
