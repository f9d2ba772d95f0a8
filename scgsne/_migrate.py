"""What earlier releases stored, raised to the current format. Nothing else knows of earlier formats."""

import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ._errors import InputError
from ._method import model
from ._method.inputs import precomputed, preparation

FORMAT_VERSION = 4
# A pickle names the module of each class. It names `GSNE` first, whose import makes these known in time.
sys.modules |= {
    "scgsne._core.fit": model,
    "scgsne._core.model": model,
    "scgsne._core.preparation": preparation,
    "scgsne._core.inputs.preparation": preparation,
    "scgsne._core.inputs.precomputed": precomputed,
}
# Formats 1 and 2 stored no kind. This entry tells each kind from those after it, and the rest are maps.
_TELLING_ENTRIES = {
    "best_lam": "sweep",
    "density": "topology",
    "pairs": "check",
    "summary": "loops",
    "missing_genes": "pca",
}
_TURNED_OFF = {"denoise": False, "tension": 0.0, "density": 0.0, "exaggeration": 1.0}  # options that came later
_OTHER_TOOLS = "umap|t-?sne|draw_graph|diffmap|phate|pacmap|trimap|mde|pca|spatial"


def raised_record(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a record of ours as this release reads it. The one in `uns` is left as it is."""
    if record["format_version"] >= FORMAT_VERSION:
        return record
    kind = record.get("kind") or next((kind for entry, kind in _TELLING_ENTRIES.items() if entry in record), "map")
    raised = {**record, "kind": kind, "format_version": FORMAT_VERSION}
    if "model" in record:
        raised["params"] = {**_TURNED_OFF, "ease": 1.0, "pressure": 0.0, **record["params"]}
        raised["model"] = {"unit": 1.0, **record["model"]}
    elif kind == "topology":
        raised.setdefault("inputs", {"matrices": {}})
    elif kind == "sweep":
        raised["summary"] = record["summary"].assign(trustworthiness=math.nan, trustworthiness_se=math.nan)
    elif kind == "check":
        unchecked = pd.DataFrame({"verdict": pd.Series([], dtype=object)})
        raised |= {"islands": unchecked, "bridges": unchecked, "bridge_cells": {}}
    return raised


def raised_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a pickled `GSNE` as this release has them. Before format 4 they held no version."""
    state = dict(state)
    if (version := state.pop("format_version", 3)) > FORMAT_VERSION:
        raise InputError("This GSNE was pickled by a later release of scgsne. Upgrade to read it.")
    if version == FORMAT_VERSION:
        return state
    state.pop("flavor", None)
    if "_reference" in state:
        points, embedding, fitted = state["_reference"]
        fields: dict[str, Any] = {"denoised": None, "exaggeration": 1.0, "ease": 1.0, "unit": 1.0, **vars(fitted)}
        state = {"_space": ("euclidean", None), **state, "_reference": (points, embedding, model.Model(**fields))}
    return {**_TURNED_OFF, "metric": "euclidean", "n_neighbors": None, "pressure": None, **state}


def describes_unmarked(record: Mapping[str, Any], key: str, positions: np.ndarray) -> bool | None:
    """Say whether these are cells of a map that was stored without marks, or None if nothing tells.

    Ẑy gives the sum of a whole map's squared distances, in whatever order its cells are now. Nothing was stored by
    which to know a subset or a projected query, so there a name that belongs to another tool decides.
    """
    stored = record.get("model", {})
    if len(positions) == stored.get("n_obs"):
        fitted = positions[stored.get("landmarks", slice(None))] / stored["unit"]
        n_cells = len(fitted)
        spread = stored["z_hat_y"] / (n_cells * (n_cells - 1)) - stored["floor"]
        if math.isclose(2 * fitted.var(axis=0, ddof=1).sum(), spread, rel_tol=1e-4):
            return True
        if "landmarks" not in stored:
            return False
    return False if "gsne" not in key and re.search(_OTHER_TOOLS, key, re.IGNORECASE) else None
