"""What earlier releases stored, raised to the current format. Nothing else knows of earlier formats."""

import sys
from typing import Any

from ._method import model
from ._method.inputs import precomputed, preparation

# A pickle names the module of each class. It names `GSNE` first, whose import makes these known in time.
sys.modules |= {
    "scgsne._core.model": model,
    "scgsne._core.inputs.preparation": preparation,
    "scgsne._core.inputs.precomputed": precomputed,
}


def raised_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of a pickled `GSNE` as this release has them."""
    return {"density": 0.0, "flavor": "0.2"} | state
