"""How a g-SNE map was made, in sentences for a paper."""

from collections.abc import Mapping
from typing import Any

from .._adata.read.catalog import PCA_KEYS

TSNE = "t-SNE (van der Maaten & Hinton, 2008)"
_STARTS = {
    "pca": "the first two principal components",
    "random": "random positions",
    "paga": "a PAGA layout",
    "anchor": "the earlier map",
}
_FLOORS = {"auto": "1.5 times its fitted value", "fit": "its fitted value"}


def described_data(params: Mapping[str, Any]) -> str:
    key, count, metric = str(params["use_rep"]), int(params["n_pcs"]), params.get("metric", "euclidean")
    columns = f"the first {count} principal components" if key in PCA_KEYS else f"{count:,} columns of {key}"
    return columns if metric == "euclidean" else f"{columns} ({metric} distance)"


def gsne_methods(name: str, record: Mapping[str, Any], integration: str | None) -> str:
    params, data = record["params"], described_data(record["params"])
    method = f"global t-SNE (Zhou & Sharpee, 2022) with λ = {params['lam']:g}" if params["lam"] else TSNE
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
