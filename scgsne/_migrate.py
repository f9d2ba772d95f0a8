"""What earlier releases stored, raised to the current format. Nothing else knows of earlier formats."""

import math
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._method import model
from ._method.inputs import precomputed, preparation

# A pickle names the module of each class. It names `GSNE` first, whose import makes these known in time.
sys.modules |= {
    "scgsne._core.model": model,
    "scgsne._core.inputs.preparation": preparation,
    "scgsne._core.inputs.precomputed": precomputed,
}
_OTHER_TOOLS = "umap|t-?sne|draw_graph|diffmap|phate|pacmap|trimap|mde|pca|spatial"


def raised_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a pickled `GSNE` as this release has them."""
    return {"density": 0.0, "flavor": "0.2"} | state


def describes_unmarked(record: Mapping[str, Any], key: str, positions: np.ndarray) -> bool | None:
    """Say whether these are cells of a map that was stored without marks, or None if nothing tells.

    Ẑy gives the sum of a whole map's squared distances, in whatever order its cells are now. Nothing was stored by
    which to know a subset or a projected query, so there a name that belongs to another tool decides.
    """
    stored = record.get("model", {})
    if len(positions) == stored.get("n_obs"):
        fitted = positions[stored.get("landmarks", slice(None))] / stored.get("unit", 1)
        n_cells = len(fitted)
        spread = stored["z_hat_y"] / (n_cells * (n_cells - 1)) - stored["floor"]
        if math.isclose(2 * fitted.var(axis=0, ddof=1).sum(), spread, rel_tol=1e-4):
            return True
        if "landmarks" not in stored:
            return False
    return False if "gsne" not in key and re.search(_OTHER_TOOLS, key, re.IGNORECASE) else None
