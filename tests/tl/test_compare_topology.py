import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.stats import ortho_group

import scgsne
from scgsne import InputError, topology

from .. import oracle
from ..helpers import cells, clusters, saved_and_read, untouched

QUICK = {"n_samples": 4, "sample_size": 40}
SCORES = ["recall", "distance_correlation", "betti_distance", "wasserstein", "rtd"]


def compare(adata, *bases, **options):
    return scgsne.tl.compare_topology(adata, *bases, copy=True, **(QUICK | options)).uns["topology"]


@pytest.fixture
def mapped(adata):
    scgsne.tl.gsne(adata)
    return adata


def test_a_rotated_copy_is_perfect_and_a_shuffled_one_is_not():
    rng = np.random.default_rng(0)
    adata = cells(flat := rng.normal(size=(400, 2)))
    adata.obsm["X_turned"] = 30 * flat @ ortho_group.rvs(2, random_state=0) + 7
    adata.obsm["X_mixed"] = rng.permutation(adata.obsm["X_turned"])
    record = compare(adata, ["turned", "X_mixed"], n_samples=10)
    summary = record["summary"]
    assert list(summary.index) == ["turned", "X_mixed", "shuffled", "random"]
    np.testing.assert_allclose(summary.loc["turned", SCORES], [1, 1, 0, 0, 0], atol=1e-9)
    assert summary.loc["X_mixed", "rtd"] > 10 * summary.loc["X_mixed", "rtd_se"]
    data, mixed = record["data"], record["maps"]["X_mixed"]
    noise = np.hypot(data["integrated_betti_se"][0], mixed["integrated_betti_se"][0])
    assert abs(data["integrated_betti"][0] - mixed["integrated_betti"][0]) < 3 * noise


def test_the_summary_is_the_mean_of_the_array_functions(mapped, points):
    record, embedding = compare(mapped), mapped.obsm["X_gsne"]

    def scores(sample):
        data, drawn = points[sample], embedding[sample]
        gaps = np.abs(topology.betti_curves(data).betti - topology.betti_curves(drawn).betti)[1:, :-1]
        loops = [topology.persistence_diagrams(side)[1] for side in (data, drawn)]
        return (
            oracle.correlation(data, drawn),
            gaps.sum() / 780,
            topology.wasserstein_distance(*loops),
            topology.rtd(data, drawn),
        )

    values, row = np.array([scores(sample) for sample in record["samples"]]), record["summary"].loc["gsne"]
    np.testing.assert_allclose(row[SCORES[1:]], values.mean(axis=0), rtol=1e-3)
    np.testing.assert_allclose(row[[f"{score}_se" for score in SCORES[1:]]], values.std(axis=0, ddof=1) / 2, rtol=1e-2)
    assert row["recall"] == pytest.approx(oracle.recall(points, embedding).mean())


def test_default_bases_and_what_is_written(mapped, points):
    mapped.obsm.update(spatial=points[:, :2], X_cube=points[:, :3], notes=mapped.obs[["label"]].assign(text="a"))
    with untouched(mapped):
        scgsne.tl.compare_topology(mapped, key_added="mine", **QUICK)
        record = mapped.uns.pop("mine")
    assert list(record["summary"].index) == ["gsne", "cube", "shuffled", "random"]


def test_results_depend_on_the_seed_and_not_the_threads(mapped):
    one, two, other = (
        compare(mapped, **options)["summary"] for options in ({"n_jobs": 1}, {"n_jobs": 2}, {"random_state": 1})
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert not one.equals(other)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_result_survives_saving(mapped, tmp_path, kind):
    scgsne.tl.compare_topology(mapped, **QUICK)
    before, after = dict(mapped.uns["topology"]), saved_and_read(mapped, tmp_path, kind).uns["topology"]
    pd.testing.assert_frame_equal(
        after.pop("summary"), before.pop("summary"), check_index_type=False, check_column_type=False
    )
    np.testing.assert_equal(after, before)


def test_the_data_is_what_gsne_used(adata, log):
    adata.obsm["X_scVI"] = clusters(seed=1)
    scgsne.tl.gsne(adata, use_rep="X_scVI", n_pcs=6, n_iter=20)
    assert {"use_rep": "X_scVI", "n_pcs": 6}.items() <= compare(adata)["params"].items()
    assert "with `obsm['X_scVI']` (6 columns)" in log.getvalue()
    adata.obsm["X_umap"] = adata.obsm["X_pca"][:, :2]
    with pytest.warns(UserWarning, match="'umap' was made from 'X_pca'"):
        compare(adata)
    with pytest.warns(UserWarning, match="'gsne' was made from 'X_scVI'"):
        compare(adata, "gsne", use_rep="X_pca")


def test_genes_as_the_data(pbmc):
    sc.tl.tsne(pbmc := pbmc[:100].copy())
    with pytest.warns(UserWarning, match="'tsne' was made from 'X_pca'"):
        assert compare(pbmc, "tsne", use_rep="X")["params"]["n_pcs"] == pbmc.n_vars


def test_a_mask_is_the_same_as_a_subset(mapped):
    mapped.obs["chosen"] = mask = np.arange(300) % 5 < 2
    masked = compare(mapped, mask_obs="chosen")
    assert mask[masked["samples"]].all()
    pd.testing.assert_frame_equal(masked["summary"], compare(mapped[mask])["summary"])


def test_diffusion_finds_a_loop_that_noise_hides():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1000)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    adata = cells(np.pad(circle, ((0, 0), (0, 48))) + rng.normal(0, 0.25, (1000, 50)))
    adata.obsm["X_circle"] = circle
    hidden, found = (
        np.diff(compare(adata, metric=metric, sample_size=100, max_dim=1)["data"]["diagram"]).ravel()
        for metric in ("euclidean", "diffusion")
    )
    assert ((hidden > 0.2).sum(), (found > 0.2).sum()) == (0, 4)


@pytest.mark.parametrize(
    "options", [{"n_samples": 1}, {"mask_obs": np.arange(300) < 30}, {"mask_obs": np.arange(300) < 4}]
)
def test_one_sample_claims_no_precision(mapped, options):
    summary = compare(mapped, **options)["summary"]
    assert summary.filter(like="_se").isna().all(axis=None)
    assert summary[SCORES].notna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_size": 201}, "largest allowed is 200"),
        ({"sample_size": 301, "max_dim": 1}, "largest allowed is 300"),
        ({"max_dim": 4}, "from 1 to 3"),
        ({"n_samples": 0}, "n_samples"),
        ({"metric": "cosine"}, "metric"),
        ({"bases": ["tsne"]}, "'tsne' is not in.*X_gsne"),
        ({"bases": ["random"]}, "baseline"),
        ({"bases": []}, "no map"),
        ({"bases": ["holed"]}, "NaN.*first at row 5"),
        ({"mask_obs": np.arange(300) < 3}, "Too few cells"),
        ({"mask_obs": "label"}, "True or False"),
        ({"mask_obs": "absent"}, "'label'"),
    ],
)
def test_refusals(adata, points, options, message):
    flat = points[:, :2]
    adata.obsm.update(X_gsne=flat, X_random=flat, X_holed=np.where(np.arange(300)[:, None] == 5, np.nan, flat))
    with untouched(adata), pytest.raises(InputError, match=message):
        scgsne.tl.compare_topology(adata, **({"bases": "gsne"} | options))
