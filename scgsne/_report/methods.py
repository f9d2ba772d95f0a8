"""A paragraph for a paper. It says only what the records say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._adata.read.subject import Subject
from .._adata.store.records import kind_of, params_of
from .._evaluation.support import N_MAPS
from .._version import __version__
from .cells import N_NEIGHBORS
from .evidence import Evidence
from .features import MAP_CELLS, MAP_ITERATIONS
from .fit_methods import TSNE, described_data, gsne_methods

# By the words that cite them.
_REFERENCES = {
    "scgsne": "The scgsne developers. scgsne: global t-SNE for single-cell analysis. Software.",
    "Zhou & Sharpee": "Zhou Y, Sharpee TO (2022). Using global t-SNE to preserve intercluster data structure. "
    "Neural Computation 34(8):1637–1651. doi:10.1162/neco_a_01504",
    "Narayan": "Narayan A, Berger B, Cho H (2021). Assessing single-cell transcriptomic variability through "
    "density-preserving data visualization. Nature Biotechnology 39:765–774.",
    "McInnes": "McInnes L, Healy J, Melville J (2018). UMAP: uniform manifold approximation and projection for "
    "dimension reduction. arXiv:1802.03426",
    "van der Maaten": "van der Maaten L, Hinton G (2008). Visualizing data using t-SNE. Journal of Machine Learning "
    "Research 9:2579–2605.",
}


@dataclass(frozen=True)
class Methods:
    text: str
    references: list[str]

    @classmethod
    def of(cls, subject: Subject, evidence: Evidence) -> Self:
        sentences = [
            map_methods(judged.name, subject.records[judged.key], subject.integrations[judged.key], subject.graph_width)
            for judged in evidence.maps
        ]
        text = " ".join([*sentences, _check_methods(subject, evidence)])
        return cls(text, [reference for words, reference in _REFERENCES.items() if words in text])


def map_methods(
    name: str, record: Mapping[str, Any], integration: str | None = None, graph_width: int | None = None
) -> str:
    params = params_of(record)
    if kind_of(record) == "map" and "projected_on" in params:
        return (
            f"For the map {name}, cells were placed on the fixed g-SNE map (Zhou & Sharpee, 2022) of a reference, "
            f"by {described_data(params)}, using scgsne {record['scgsne_version']}."
        )
    if kind_of(record) == "map":
        return gsne_methods(name, record, integration)
    if "a" in params and "b" in params:
        graph = f" The graph that is stored with it has n_neighbors = {graph_width}." if graph_width else ""
        curve = _umap_curve(float(params["a"]), float(params["b"]))
        return f"The map {name} was made by UMAP (McInnes et al., 2018), with {curve}.{graph}"
    if "perplexity" in params and "early_exaggeration" in params:
        return f"The map {name} was made by {TSNE}, at a perplexity of {params['perplexity']}."
    return f"The map {name} was supplied with the data [add how it was made]."


def _umap_curve(a: float, b: float) -> str:
    """scanpy records only the a and b that UMAP fits to `min_dist` and `spread`, so find the pair that gives them."""
    from scipy.optimize import brentq, curve_fit

    def fitted(min_dist: float) -> np.ndarray:
        """At a spread of 1. Another spread only stretches the curve, which leaves b as it is."""
        x = np.linspace(0, 3, 300)
        return curve_fit(lambda x, a, b: 1 / (1 + a * x ** (2 * b)), x, np.exp(-np.maximum(x - min_dist, 0)))[0]

    if a > 0 and fitted(-0.001)[1] < b < fitted(1.001)[1]:
        ratio = brentq(lambda ratio: fitted(ratio)[1] - b, -0.001, 1.001)
        spread = (fitted(ratio)[0] / a) ** (0.5 / b)
        found = np.array([ratio * spread, spread])
        if np.allclose(found, found.round(3), rtol=0, atol=5e-5):  # else a and b were given by hand
            return "min_dist = {:g} and spread = {:g}".format(*found.round(3) + 0.0)
    return f"a = {a:.3g} and b = {b:.3g}"


def _check_methods(subject: Subject, evidence: Evidence) -> str:
    n_groups, n_neighbors = len(evidence.labels.categories), min(N_NEIGHBORS, len(subject.data) - 1)
    groups = f"the groups in {subject.groupby}" if subject.groupby else f"{n_groups} k-means clusters"
    steps = [f"islands, bridges and the gaps between {groups} were judged by {n_neighbors} neighbours a cell"]
    if any(feature.n_maps for judged in evidence.maps for feature in judged.features):
        steps.append(
            f"support was counted on {N_MAPS} g-SNE maps (Zhou & Sharpee, 2022) of up to about {MAP_CELLS:,} resampled "
            f"cells, at {MAP_ITERATIONS} iterations"
        )
    if loops := evidence.loops:
        steps.append(f"loops were sought by persistent homology in {loops.n_resamples} random halves of the cells")
    if topology := evidence.topology:
        units = "k-means populations" if topology.level == "populations" else "cells"
        steps.append(
            f"topological scores were averaged over {topology.n_samples} samples of {topology.sample_size} {units}"
        )
    return (
        f"{'Each' if len(evidence.maps) > 1 else 'The'} map was checked against "
        f"{described_data(subject.representation.params)} with scgsne {__version__}: {'; '.join(steps)}."
    )
