"""Valid input gives a finite result, and other input one of our own errors."""

import warnings
from contextlib import nullcontext, suppress

import anndata as ad
import numpy as np
from hypothesis import event, given, settings
from hypothesis import strategies as st
from scipy import sparse

import scgsne

from .helpers import cells, untouched, with_graph


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_cells, n_features = draw(st.integers(3, 70)), draw(st.integers(1, 20))
    points = rng.normal(size=(n_cells, n_features)) + 5 * rng.integers(0, 3, (n_cells, 1))
    points[: draw(st.sampled_from([0, 0, 2, n_cells // 2, n_cells - 1, n_cells]))] = points[0]
    points[:, : draw(st.integers(0, 1))] = 3
    points[-1] *= draw(st.sampled_from([1, 1, 1, 1, 1e6, 1e20, np.nan]))
    points *= 10.0 ** draw(st.sampled_from([0, 0, 1, -4, 4, -30, 30, -150]))
    with np.errstate(all="ignore"):
        return points.astype(draw(st.sampled_from([np.float64, np.float32, np.float32, np.float16, np.int32])))


@st.composite
def annotated(draw):
    points = draw(matrices())
    container = draw(st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix]))
    holder = draw(st.sampled_from([cells, ad.AnnData]))
    adata = holder(points if points.dtype == np.float16 else container(points))
    layout = draw(st.sampled_from(["none", "plain", "no zeros", "symmetric", "dense", "empty", "similar", "subset"]))
    if layout == "none":
        return adata
    with np.errstate(all="ignore"):
        params = draw(st.sampled_from([{}, {}, {"metric": "cosine"}, {"bbknn": {}}, {"n_pcs": {"rna": 1}}]))
        graph = with_graph(adata, points, min(draw(st.integers(2, 15)), len(points)), **params).obsp["distances"]
        if layout == "no zeros":
            graph.eliminate_zeros()
        elif layout == "similar":
            graph.data = 1 / (1 + graph.data)
        changed = {
            "symmetric": graph.maximum(graph.T),
            "dense": graph.toarray(),
            "empty": sparse.csr_matrix(graph.shape),
        }
    adata.obsp["distances"] = changed.get(layout, graph)
    return adata[::2].copy() if layout == "subset" else adata


OPTIONS = st.fixed_dictionaries(
    {"n_iter": st.sampled_from([1, 30])},
    optional={
        "lam": st.sampled_from([0, 0.1, 1e3]),
        "method": st.sampled_from(["fft", "exact"]),
        "n_components": st.sampled_from([2, 2, 3]),
        "perplexity": st.sampled_from([1, 4.5, 100]),
        "floor": st.sampled_from(["auto", "fit", 1e-6, 1e9]),
        "rescale": st.booleans(),
        "clip_quantile": st.sampled_from([None, 0.01, 1]),
        "density": st.just(1),
        "init_pos": st.just("random"),
        "n_landmarks": st.integers(4, 80),
    },
)


def is_valid(points):
    """At least four cells, finite, within the stated magnitudes, and not all alike."""
    points = (points.toarray() if sparse.issparse(points) else points).astype(np.float64)
    return len(points) >= 4 and np.isfinite(points).all() and np.ptp(points, axis=0).max() > 1e-100


def must_succeed(adata, options):
    points = adata.obsm.get("X_pca", adata.X)
    if options.get("n_components") == 3 and options.get("method") == "fft":
        return False
    if "n_landmarks" in options or adata.uns.get("neighbors", {}).get("params", {}).get("metric") == "cosine":
        # Cells that differ may still coincide in a sample, or on the sphere.
        dense = points.toarray() if sparse.issparse(points) else points
        return is_valid(points) and dense.shape[1] > 2 and len(np.unique(dense, axis=0)) == len(dense)
    return is_valid(points)


@settings(max_examples=400)
@given(annotated(), OPTIONS)
def test_any_anndata(adata, options):
    with warnings.catch_warnings(action="ignore", category=UserWarning), untouched(adata):
        try:
            result = scgsne.tl.gsne(adata, copy=True, **options)
        except scgsne.InputError:
            if must_succeed(adata, options):
                raise
            event("refused")
            return
        assert result.obsm["X_gsne"].shape == (adata.n_obs, options.get("n_components", 2))
        assert np.isfinite(result.obsm["X_gsne"]).all()
        assert np.isfinite(result.uns["gsne"]["cost"]["total"])
        placed = scgsne.tl.project(adata, result, copy=True)
        assert np.isfinite(placed.obsm["X_gsne"]).all()
        assert np.isfinite(placed.obs["gsne_distance"]).all()


@settings(max_examples=60)
@given(matrices(), st.sampled_from(["euclidean", "diffusion"]), st.sampled_from(["nearest", "farthest"]))
def test_any_comparison(points, metric, order):
    adata = cells(points)
    adata.obsm["X_map"] = points[:, [0, -1]]
    with nullcontext() if is_valid(points) else suppress(scgsne.InputError):
        scgsne.tl.compare_topology(adata, "map", metric=metric, order=order, n_samples=2, sample_size=15)
        assert np.isfinite(adata.uns["topology"]["summary"][["recall", "betti_distance", "wasserstein", "rtd"]]).all(
            axis=None
        )
