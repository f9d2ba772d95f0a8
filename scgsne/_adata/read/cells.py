"""All that a fit reads: the cells, their stored neighbours and their start."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from anndata import AnnData

from ..._checks import as_points, in_memory, is_word, require_variation
from ..._errors import InputError, missing_key
from ..._fast.distances import to_euclidean
from ..._fast.runtime.workers import Workers
from ..._fast.sampling import sample_cells, stream
from ..._method.inputs.start import Start, given_start
from ..._method.settings import NEIGHBORS_PER_PERPLEXITY, Settings
from ..accessors import plain_key
from .blockwise import require_finite
from .catalog import Catalog
from .graph import StoredGraph
from .source import Request, Source, find_source

_PAGA_SCATTER = 0.1  # of the spread of the groups


@dataclass(frozen=True)
class Cells:
    """The cells to fit (all, or the landmarks), and where they came from."""

    values: np.ndarray  # as stored
    points: np.ndarray  # under the metric
    source: Source
    start: Start
    landmarks: np.ndarray | None

    @classmethod
    def read(
        cls,
        adata: AnnData,
        request: Request,
        init_pos: Any,
        settings: Settings,
        workers: Workers,
        n_landmarks: int | None = None,
    ) -> Self:
        landmarks = None
        if n_landmarks is not None and n_landmarks < adata.n_obs:
            landmarks = np.sort(sample_cells(adata.n_obs, n_landmarks, stream(settings.random_state, "landmarks")))
        settings.require_size(*((adata.n_obs, "the AnnData") if landmarks is None else (len(landmarks), "the sample")))

        catalog = Catalog.of(adata)
        if is_word(init_pos, "paga"):
            start = Start("paga", _paga_positions(adata, stream(settings.random_state, "paga")))
        else:
            start = _start(catalog, init_pos, settings)
        graph = StoredGraph.find(adata, request.neighbors_key)
        most = max(settings.n_neighbors or 0, NEIGHBORS_PER_PERPLEXITY * (settings.perplexity or 0))
        source = find_source(catalog, graph, request, workers, most)
        if landmarks is not None:
            require_finite(source.representation)
            start, source = start.take(landmarks), source.without_graph("Landmarks need a graph of their own")
        values = source.representation.values(landmarks)
        points = to_euclidean(values, source.representation.metric)
        require_variation(points, source.representation.name)
        return cls(values, points, source, start, landmarks)


def _start(catalog: Catalog, init_pos: Any, settings: Settings) -> Start:
    if not isinstance(init_pos := plain_key(init_pos, "obsm", catalog.obsm), str):
        return given_start(init_pos, "`init_pos`", (catalog.n_obs, settings.n_components))
    if init_pos in ("pca", "random"):
        return Start(str(init_pos))
    if (key := catalog.find_obsm(init_pos)) is None:
        if init_pos == "spectral":
            raise InputError(
                "init_pos='spectral' is UMAP's start. Its counterpart here is 'pca', which is the default."
            )
        raise missing_key(init_pos, "`adata.obsm`, nor is `init_pos` 'pca', 'random' or 'paga'", catalog.obsm)
    positions = as_points(catalog.obsm[key], f"`obsm[{key!r}]`")
    if positions.shape[1] < settings.n_components:
        raise InputError(
            f"`init_pos={init_pos!r}` has shape {positions.shape}, but the map has {settings.n_components} axes. "
            "Name an entry with at least that many columns."
        )
    return Start(key, positions[:, : settings.n_components])


def _paga_positions(adata: AnnData, rng: np.random.Generator) -> np.ndarray:
    """Scatter each cell around its group's node."""
    paga = adata.uns.get("paga", {})
    if "pos" not in paga or paga.get("groups") not in adata.obs:
        raise InputError("init_pos='paga' needs `uns['paga']['pos']`. Run `sc.tl.paga`, then `sc.pl.paga`.")
    groups = in_memory(adata.obs)[paga["groups"]].astype("category").cat
    nodes = as_points(paga["pos"], "`uns['paga']['pos']`")
    if len(nodes) != len(groups.categories) or (groups.codes < 0).any():
        raise InputError(
            f"`uns['paga']` no longer matches `obs[{paga['groups']!r}]`. Run `sc.tl.paga` and `sc.pl.paga` again."
        )
    positions = nodes[groups.codes.to_numpy()]
    return positions + rng.normal(0, _PAGA_SCATTER * positions.std(axis=0).max(), positions.shape)
