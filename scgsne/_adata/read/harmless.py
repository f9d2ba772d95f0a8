"""What a report may take without being asked. The file is sent to others, so only exact conventions count."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._checks import in_memory
from ..store.records import kind_of, params_of
from .catalog import Catalog

_USUAL_MAPS = 3
_MOST_GROUPS = 200

# These match whole names, in lower case and with "_" for every separator.
_METHOD = r"(g_?sne|umap|t_?sne|fi_?tsne|densmap|pacmap|localmap|trimap|phate|mde|draw_graph_[a-z]+)"
_VARIANT = (
    r"(harmony|scvi|scanvi|totalvi|multivi|bbknn|scanorama|combat|(fast)?mnn|cca|r?pca|lsi|liger|mofa|wnn|rna|sct|atac"
    r"|adt|prot|(un)?integrated|(un)?corrected|raw|orig(inal)?|old|new|ref|2d|3d|v?\d{1,2})"
)
_MAP = rf"(x_)?({_VARIANT}_?)?{_METHOD}(_?{_VARIANT}){{0,2}}"
_GROUPS = (  # the best first
    r"cell_?types?",
    r"((author|predicted|major|minor|broad|coarse|fine)_)?cell_?types?(_(l|level_?)?\d|_major|_minor|_coarse|_fine)?"
    r"|cell_ontology_class|majority_voting|bulk_labels",
    r"leiden|louvain|seurat_clusters|paul15_clusters|clusters?",
    r"(leiden|louvain|(rna|sct|integrated)_snn)_?(res_?|r)?\d+(_\d+)?",
)
# A barcode with the numbers that Cell Ranger and `concat` add, or a running number. Other names often tell the donor.
_CELL = re.compile(r"[ACGTN]{8,}([-_.]\d{1,3})*|((c|cell|obs)[-_ ]?)?\d{1,7}", re.IGNORECASE)


def vouched_maps(catalog: Catalog) -> dict[str, str]:
    """Return the key of each map by its name. Two columns of numbers are a map only if a record or the key says so."""
    return {
        name: key
        for name, key in catalog.map_keys().items()
        if _describes_a_map(catalog.records[key]) or re.fullmatch(_MAP, _plain(key))
    }


def usual_maps(catalog: Catalog, first: str = "X_gsne") -> tuple[dict[str, str], list[str]]:
    """Return the first few of those that are 2-D and have every cell, and the names of the rest."""
    keys = vouched_maps(catalog)
    whole = [name for name, key in keys.items() if _is_flat_and_whole(catalog.obsm[key])]
    whole.sort(key=lambda name: (keys[name] != first, name not in ("gsne", "umap", "tsne"), "gsne_lam" in name))
    taken = {name: keys[name] for name in whole[:_USUAL_MAPS]}
    return taken, [name for name in keys if name not in taken]


def usual_groups(obs: pd.DataFrame, uns: Mapping[str, Any]) -> str | None:
    """Return a column of cell types or clusters. To have checked a map by some other column is not to share it."""
    checked = [params_of(record).get("groupby") for record in uns.values() if kind_of(record) == "check"]
    columns = {name: _plain(name.rpartition(":")[2]) for name in obs if isinstance(name, str)}  # less the modality
    named = [name for pattern in _GROUPS for name, plain in columns.items() if re.fullmatch(pattern, plain)]
    named.sort(key=lambda name: name not in checked)
    return next((name for name in named if 1 < obs[name].nunique() <= _MOST_GROUPS), None)


def are_anonymous(cell_names: Iterable[str]) -> bool:
    return all(map(_CELL.fullmatch, cell_names))


def _describes_a_map(record: Mapping[str, Any]) -> bool:
    """Ours, or what `sc.tl.umap` or `sc.tl.tsne` leaves."""
    params = params_of(record).keys()
    return kind_of(record) == "map" or params >= {"a", "b"} or params >= {"perplexity", "early_exaggeration"}


def _plain(name: str) -> str:
    return re.sub(r"[-. ]", "_", name.lower())


def _is_flat_and_whole(embedding: Any) -> bool:
    return embedding.shape[1] == 2 and bool(np.isfinite(np.asarray(in_memory(embedding), np.float64)).all())
