"""What a fit leaves for later."""

from dataclasses import dataclass

import numpy as np

from .inputs.preparation import Preparation


@dataclass(frozen=True)
class Model:
    """With the reference cells and their map, all that placing a new cell needs."""

    lam: float
    perplexity: float
    n_neighbors: int
    preparation: Preparation
    floor: float
    z: float
    z_hat_x: float
    z_hat_y: float
    denoised: np.ndarray | None  # each cell's squared norm and leading components, as P̂ saw them
    exaggeration: float
    ease: float  # the global term's weight is λ times this
    unit: float  # the stored length of one unit of the kernel; an anchored map is stored in the old map's frame
