"""Every option takes effect on every path, or is refused."""

import inspect
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import scgsne
from scgsne import _regimes as regimes

from .helpers import cells, clusters, with_graph

KNOWN, NEW = np.split(clusters(480), [400])
OLD = pd.DataFrame(KNOWN[:300, 2:5], list(map(str, range(300))))
PATHS = {
    "2-D": {},
    "3-D": {"n_components": 3},
    "sketch": {},
    "3-D sketch": {"n_components": 3},
    "landmarks": {"n_landmarks": 250},
    "3-D landmarks": {"n_landmarks": 250, "n_components": 3},
}
# A value that is not the default, and what else it needs to matter.
OPTIONS = {
    "lam": (1, {}),
    "perplexity": (6, {}),
    "n_neighbors": (10, {}),
    "use_rep": ("other", {}),
    "n_pcs": (6, {}),
    "neighbors_key": ("neighbors_of_other", {}),
    "denoise": (False, {}),
    "tension": (0, {}),
    "density": (1, {}),
    "exaggeration": (4, {}),
    "pressure": (0, {}),
    "floor": (50, {}),
    "rescale": (False, {"use_rep": "tiny"}),
    "clip_quantile": (0.5, {}),
    "anchor": ("old", {}),
    "anchor_weight": (0.1, {"anchor": "old"}),
    "init_pos": ("random", {}),
    "n_iter": (170, {}),
    "early_exaggeration": (8, {}),
    "learning_rate": (20, {}),
    "method": ("exact", {"perplexity": 6}),
    "random_state": (1, {}),
}


def annotated(points):
    adata = cells(points)
    adata.obsm.update(other=points[:, ::-1][:, :8].copy(), tiny=points / 10)
    return adata


@cache
def fitted_and_placed(path, *options):
    options = {"n_iter": 160, **PATHS[path], **dict(options)}
    adata = with_graph(annotated(KNOWN), KNOWN[:, ::-1][:, :8], use_rep="other")
    adata.uns["neighbors_of_other"] = {**adata.uns.pop("neighbors"), "distances_key": "other"}
    adata.obsp["other"] = adata.obsp.pop("distances")
    adata.obsm["old"] = OLD.reindex(adata.obs_names).to_numpy()[:, : options.get("n_components", 2)]
    fast = {"SKETCHED_CELLS": 400, "ALL_PAIRS_CELLS": {2: 100, 3: 100}} if "sketch" in path else {}
    with mock.patch.dict(vars(regimes), fast):
        scgsne.tl.gsne(adata, **options)
    return adata, scgsne.tl.project(annotated(NEW), adata, copy=True).obsm["X_gsne"]


def test_the_table_has_every_option():
    elsewhere = {"adata", "n_components", "n_landmarks", "n_jobs", "key_added", "copy"}
    assert OPTIONS.keys() == inspect.signature(scgsne.tl.gsne).parameters.keys() - elsewhere


@pytest.mark.quality
@pytest.mark.filterwarnings("ignore:.*have left their old place")  # as a weak anchor on three raw columns lets them
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_takes_effect_and_new_cells_land_among_the_old(name, path):
    value, context = OPTIONS[name]
    (plain, _), (adata, placed) = (fitted_and_placed(path, *context.items(), *more) for more in ([], [(name, value)]))
    assert not np.allclose(adata.obsm["X_gsne"], plain.obsm["X_gsne"], atol=0.01)
    fitted = adata.obsm["X_gsne"][adata.uns["gsne"]["model"].get("landmarks", slice(None))]
    tree = KDTree(fitted)
    usual = np.quantile(tree.query(fitted, 2)[0][:, 1], 0.99)
    assert (tree.query(np.vstack([placed, adata.obsm["X_gsne"][::10]]))[0] > usual).mean() < 0.1


def test_meshes_are_refused_in_three_dimensions():
    with pytest.raises(scgsne.InputError, match="2-D maps only"):
        scgsne.tl.gsne(cells(KNOWN), method="fft", n_components=3)


@pytest.mark.parametrize("tool", [scgsne.tl.gsne, scgsne.tl.sweep_lam])
@pytest.mark.parametrize(
    ("option", "counterpart"),
    [
        ({"min_dist": 0.3}, "`pressure`"),
        ({"spread": 2}, "`exaggeration`"),
        ({"maxiter": 100}, "`n_iter`"),
        ({"init_pos": "spectral"}, "'pca', which is the default"),
    ],
)
def test_an_option_of_umap_gets_its_counterpart(tool, option, counterpart):
    with pytest.raises(scgsne.InputError, match=f"UMAP.*{counterpart}"):
        tool(cells(KNOWN), **option)
