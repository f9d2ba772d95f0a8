"""A file written at each format version stays usable. Add a file for a new version; never regenerate one."""

from pathlib import Path

import anndata as ad
import numpy as np
from matplotlib import pyplot as plt

import scgsne

from .helpers import cells


def test_format_1():
    adata = ad.read_h5ad(Path(__file__).parent / "data" / "format_1.h5ad")
    placed = scgsne.tl.project(cells(adata.uns["query"]["X_pca"]), adata, copy=True)
    errors = np.linalg.norm(placed.obsm["X_gsne"] - adata.uns["query"]["X_gsne"], axis=1)
    assert np.median(errors) < 0.01 * adata.obsm["X_gsne"].std()
    for name in scgsne.pl.__all__:
        assert getattr(scgsne.pl, name)(adata, show=False) is not None
    plt.close("all")
