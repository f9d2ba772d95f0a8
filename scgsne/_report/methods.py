"""A paragraph for a paper. It says only what the records say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from .._adata.read.catalog import PCA_KEYS
from .._adata.read.subject import Subject
from .._adata.store.records import kind_of, params_of
from .._version import __version__
from .cells import N_NEIGHBORS
from .evidence import Evidence

_TSNE = "t-SNE (van der Maaten & Hinton, 2008)"
_STARTS = {
    "pca": "the first two principal components",
    "random": "random positions",
    "paga": "a PAGA layout",
    "anchor": "the earlier map",
}
_FLOORS = {"auto": "1.5 times its fitted value", "fit": "its fitted value"}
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
            map_methods(judged.name, subject.records[judged.key], subject.integrations[judged.key])
            for judged in evidence.maps
        ]
        text = " ".join([*sentences, _check_methods(subject, evidence)])
        return cls(text, [reference for words, reference in _REFERENCES.items() if words in text])


def described_data(params: Mapping[str, Any]) -> str:
    key, count, metric = str(params["use_rep"]), int(params["n_pcs"]), params.get("metric", "euclidean")
    columns = f"the first {count} principal components" if key in PCA_KEYS else f"{count:,} columns of {key}"
    return columns if metric == "euclidean" else f"{columns} ({metric} distance)"


def map_methods(name: str, record: Mapping[str, Any], integration: str | None = None) -> str:
    params = params_of(record)
    if kind_of(record) == "map" and "projected_on" in params:
        return (
            f"For the map {name}, cells were placed on the fixed g-SNE map (Zhou & Sharpee, 2022) of a reference, "
            f"by {described_data(params)}, using scgsne {record['scgsne_version']}."
        )
    if kind_of(record) == "map":
        return _gsne_methods(name, record, integration)
    if "a" in params and "b" in params:
        curve = f"a = {params['a']:.3g} and b = {params['b']:.3g}"
        return f"The map {name} was made by UMAP (McInnes et al., 2018), with {curve}."
    if "perplexity" in params and "early_exaggeration" in params:
        return f"The map {name} was made by {_TSNE}, at a perplexity of {params['perplexity']}."
    return f"The map {name} was supplied with the data [add how it was made]."


def _gsne_methods(name: str, record: Mapping[str, Any], integration: str | None) -> str:
    params, data = record["params"], described_data(record["params"])
    method = f"global t-SNE (Zhou & Sharpee, 2022) with λ = {params['lam']:g}" if params["lam"] else _TSNE
    flavor = " with the method of its release 0.2" * (params.get("flavor") == "0.2")
    sentences = [f"The map {name} was made by {method}, using scgsne {record['scgsne_version']}{flavor}."]
    calibrated = f"Local affinities were calibrated to a perplexity of {params['perplexity']:.3g} over each cell's"
    if params["graph"] != "stored":
        sentences.append(f"{calibrated} {params['n_neighbors']} nearest neighbours in {data}.")
    elif integration is None:
        sentences.append(f"{calibrated} {params['n_neighbors']} neighbours, found from the stored graph.")
    else:
        sentences.append(f"Local affinities were taken from the stored {integration} graph.")
    if params["graph"] == "stored" and params["lam"]:
        sentences.append(f"Long distances were measured in {data}.")
    if additions := _additions(params):
        sentences.append(f"We used these additions to the method: {'; '.join(additions)}.")
    if held := record.get("anchor"):
        sentences.append(_anchor_methods(held, params["anchor_weight"]))
    if count := params.get("n_landmarks"):
        sentences.append(f"It was fitted to {count:,} random cells, and the others were placed among them.")
    start, run = _STARTS.get(params["init_pos"], "given positions"), f"{params['n_iter']:,} iterations"
    sentences.append(f"It was started from {start} and optimised for {run} (seed {params['random_state']}).")
    return " ".join(sentences)


def _anchor_methods(held: Mapping[str, Any], weight: float) -> str:
    if not weight:
        return f"It was turned to face as an earlier map of {held['n_held']:,} of its cells does."
    return (
        f"{held['n_held']:,} cells were held near their places on an earlier map (anchor weight {weight:g}), and moved "
        f"by a median of {held['median_moved']:.1%} of its radius."
    )


def _additions(params: Mapping[str, Any]) -> list[str]:
    """An option that a release did not have is not in its records, and was off. Most act only with the global term."""
    additions, has_global_term = [], params["lam"] > 0
    if has_global_term and params.get("denoise"):
        additions.append("long distances were measured between cells averaged over their neighbours")
    if has_global_term and (far := 1 - params.get("clip_quantile", 1)):
        additions.append(f"the {far:.0%} of cells farthest from the median were drawn inwards for the global term")
    if has_global_term and (floor := params.get("floor", 1)) != 1:
        additions.append(f"the constant in the global similarities was set to {_FLOORS.get(floor, floor)}")
    if has_global_term and (tension := params.get("tension")):
        additions.append(f"long edges between cells with shared neighbours were penalised (tension {tension:g})")
    if has_global_term and params.get("flavor") == "0.3" and (params["rescale"] or "clip_quantile" in params):
        additions.append("clusters were gathered by a stronger attraction in a middle stage")
    if (ease := params.get("ease", 1)) != 1:
        additions.append(f"the global term was multiplied by {ease:.2g} in the last stage")
    if density := params.get("density"):
        additions.append(f"local radii were made to follow the data's (Narayan et al., 2021; weight {density:g})")
    if (exaggeration := params.get("exaggeration", 1)) != 1:
        additions.append(f"the attraction between neighbours was multiplied by {exaggeration:g}")
    return additions


def _check_methods(subject: Subject, evidence: Evidence) -> str:
    n_groups, n_neighbors = len(evidence.labels.categories), min(N_NEIGHBORS, len(subject.data) - 1)
    groups = f"the groups in {subject.groupby}" if subject.groupby else f"{n_groups} k-means clusters"
    steps = [f"tears, false contacts and false gaps were sought among {groups}, by {n_neighbors} neighbours a cell"]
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
