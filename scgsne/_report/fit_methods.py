"""How a g-SNE map was made, in sentences for a paper."""

from collections.abc import Mapping
from typing import Any

from .._adata.read.catalog import PCA_KEYS

TSNE = "t-SNE (van der Maaten & Hinton, 2008)"
_STARTS = {
    "pca": "the first principal components",
    "random": "random positions",
    "anchor": "the earlier map",
    "paga": "a PAGA layout",
}
_WEIGHTS = {
    "exaggeration": "attraction",
    "lam": "global term",
    "tension": "tension",
    "density": "density",
    "anchor": "anchor",
    "pressure": "pressure",
}
_ON_AFFINITIES = {
    "drops_strangers": "cells of very small populations dropped the neighbours that lay far outside them",
    "is_evened": "affinities were divided by the cube root of both cells' sums",
}
_FLOORS = {"auto": "a multiple of its fitted value", "fit": "its fitted value"}


def described_data(params: Mapping[str, Any]) -> str:
    key, count, metric = str(params["use_rep"]), int(params["n_pcs"]), params.get("metric", "euclidean")
    columns = f"the first {count} principal components" if key in PCA_KEYS else f"{count:,} columns of {key}"
    return columns if metric == "euclidean" else f"{columns} ({metric} distance)"


def gsne_methods(name: str, record: Mapping[str, Any], integration: str | None = None) -> str:
    params, data = record["params"], described_data(record["params"])
    method = f"global t-SNE (Zhou & Sharpee, 2022) with λ = {params['lam']:g}" if params["lam"] else TSNE
    recipe = record.get("recipe", {})  # an earlier release did not store what ran
    published = " as published" * (recipe.get("method") == "published g-SNE")
    sentences = [f"The map {name} was made by {method}{published}, using scgsne {record['scgsne_version']}."]
    calibrated = f"Local affinities were calibrated to a perplexity of {params['perplexity']:.3g} over each cell's"
    if params["graph"] != "stored":
        sentences.append(f"{calibrated} {params['n_neighbors']} nearest neighbours in {data}.")
    elif integration is None:
        sentences.append(f"{calibrated} {params['n_neighbors']} neighbours, found from the stored graph.")
    else:
        sentences.append(f"Local affinities were taken from the stored {integration} graph.")
    if params["graph"] == "stored" and params["lam"]:
        sentences.append(f"Long distances were measured in {data}.")
    if additions := _additions(params, recipe):
        sentences.append(f"We used these additions to the method: {'; '.join(additions)}.")
    if count := params.get("n_landmarks"):
        sentences.append(f"It was fitted to {count:,} random cells, and the others were placed among them.")
    if held := record.get("anchor"):
        sentences.append(_anchor_methods(held, params["anchor_weight"], has_landmarks=bool(count)))
    start = _STARTS.get(params["init_pos"], "given positions")
    if recipe and params["init_pos"] == "anchor":
        start = f"{_STARTS['pca']}, and moved onto {start} before its last stage"
    sentences.append(f"It was started from {start} (seed {params['random_state']}).")
    if recipe:
        stages = [_stage_methods(stage) for stage in recipe["stages"].to_dict("records")]
        total = int(recipe["stages"]["n_iter"].sum())
        sentences.append(f"Gradient descent ran for {total:,} iteration{'s' * (total > 1)}: {'; '.join(stages)}.")
    return " ".join(sentences)


def _stage_methods(stage: Mapping[str, Any]) -> str:
    cells = f"a random sketch of {stage['n_cells']:,}" if stage["depth"] else f"all {stage['n_cells']:,} fitted"
    weights = {word: stage[column] for column, word in _WEIGHTS.items() if stage[column] != (column == "exaggeration")}
    listed = ", ".join(f"{word} {float(f'{weight:.3g}'):,g}" for word, weight in weights.items())
    sample = " and a sample of their edges" * stage.get("is_thinned", False)
    return f"{stage['n_iter']:,} on {cells} cells{sample}" + (listed and f" (weights: {listed})")


def _anchor_methods(held: Mapping[str, Any], weight: float, *, has_landmarks: bool) -> str:
    if not weight:
        return f"It was turned to face as an earlier map of {held['n_held']:,} of its cells does."
    cells = f"The fitted ones among its {held['n_held']:,} old cells" if has_landmarks else f"{held['n_held']:,} cells"
    return (
        f"{cells} were held near their places on an earlier map (anchor weight {weight:g}). The old cells moved by a "
        f"median of {held['median_moved']:.1%} of its radius."
    )


def _additions(params: Mapping[str, Any], recipe: Mapping[str, Any]) -> list[str]:
    """An option that was None is not in the record. Most act only with the global term."""
    additions = [words for entry, words in _ON_AFFINITIES.items() if recipe.get(entry)]
    has_global_term = params["lam"] > 0
    if has_global_term and params["denoise"]:
        additions.append("long distances were measured between cells averaged over their neighbours")
    if has_global_term and (far := 1 - params.get("clip_quantile", 1)):
        additions.append(f"the {far:.0%} of cells farthest from the median were drawn inwards for the global term")
    if has_global_term and (floor := params.get("floor", 1)) != 1:
        additions.append(f"the constant in the global similarities was set to {_FLOORS.get(floor, floor)}")
    if has_global_term and (tension := params["tension"]):
        additions.append(f"long edges between cells with shared neighbours were penalised (tension {tension:g})")
    if (exaggeration := params["exaggeration"]) != 1:
        additions.append(f"the attraction between neighbours was multiplied by {exaggeration:.3g}")
    if pressure := params["pressure"]:
        additions.append(f"crowding on the map was penalised (pressure {pressure:g})")
    if (ease := params["ease"]) != 1:
        additions.append(f"the global term was multiplied by {ease:.2g} in the last stage")
    if density := params["density"]:
        additions.append(f"local radii were made to follow the data's (Narayan et al., 2021; weight {density:g})")
    return additions
