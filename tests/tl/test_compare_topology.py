import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib import pyplot as plt
from scipy.spatial.distance import pdist, squareform
from scipy.stats import ortho_group, spearmanr

import scgsne
from scgsne import InputError, topology

from .. import oracle
from ..helpers import cells, clusters, saved_and_read, untouched

QUICK = {"n_samples": 4, "sample_size": 40}
SCORES = ["recall", "distance_correlation", "betti_distance", "wasserstein", "rtd", "h0_correlation"]


def compare(adata, *bases, **options):
    return scgsne.tl.compare_topology(adata, *bases, copy=True, **(QUICK | options)).uns["topology"]


def longest_steps(points):
    """For each pair, the longest step on the way between them that has the shortest such step."""
    steps = squareform(pdist(points))
    for via in range(len(points)):
        steps = np.minimum(steps, np.maximum.outer(steps[via], steps[via]))
    return squareform(steps)


@pytest.fixture(scope="module")
def _mapped(_adata):
    return scgsne.tl.gsne(_adata, copy=True)


@pytest.fixture
def mapped(_mapped):
    return _mapped.copy()


def test_a_rotated_copy_is_perfect_and_a_shuffled_one_is_not():
    rng = np.random.default_rng(0)
    adata = cells(flat := rng.normal(size=(400, 2)))
    adata.obsm["X_turned"] = 30 * flat @ ortho_group.rvs(2, random_state=0) + 7
    adata.obsm["X_mixed"] = rng.permutation(adata.obsm["X_turned"])
    record = compare(adata, ["turned", "X_mixed"], n_samples=10, level="cells")
    summary = record["summary"]
    assert list(summary.index) == ["turned", "X_mixed", "shuffled", "random"]
    np.testing.assert_allclose(summary.loc["turned", SCORES], [1, 1, 0, 0, 0, 1], atol=1e-6)
    assert summary.loc["turned", "trustworthiness"] > 0.99
    assert summary.loc["X_mixed", "rtd"] > 10 * summary.loc["X_mixed", "rtd_se"]
    data, mixed = record["data"], record["maps"]["X_mixed"]
    noise = np.hypot(data["integrated_betti_se"][0], mixed["integrated_betti_se"][0])
    assert abs(data["integrated_betti"][0] - mixed["integrated_betti"][0]) < 3 * noise


def test_the_summary_is_the_mean_of_the_array_functions(mapped, points):
    record, embedding = compare(mapped), mapped.obsm["X_gsne"]

    def scores(sample):
        data, drawn = points[sample], embedding[sample]
        gaps = np.abs(np.subtract(*(topology.betti_curves(side, max_density=1).betti[1:] for side in (data, drawn))))
        loops = [topology.persistence_diagrams(side)[1] for side in (data, drawn)]
        return (
            oracle.correlation(data, drawn),
            gaps.sum() / 780,
            topology.wasserstein_distance(*loops),
            topology.rtd(data, drawn),
            spearmanr(longest_steps(data), longest_steps(drawn)).statistic,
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


@pytest.mark.parametrize("level", ["cells", "populations"])
def test_results_depend_on_the_seed_and_not_the_threads(mapped, level):
    one, two, other = (
        compare(mapped, level=level, **options)["summary"]
        for options in ({"n_jobs": 1}, {"n_jobs": 2}, {"random_state": 1})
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
    with pytest.warns(UserWarning, match="there were 300 cells and there are 120 now"):
        pd.testing.assert_frame_equal(masked["summary"], compare(mapped[mask])["summary"])


@pytest.fixture
def noisy_circle():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1000)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    adata = cells(np.pad(circle, ((0, 0), (0, 48))) + rng.normal(0, 0.25, (1000, 50)))
    adata.obsm["X_circle"] = circle
    return adata


def test_diffusion_finds_a_loop_that_noise_hides(noisy_circle):
    hidden, found = (
        np.diff(compare(noisy_circle, metric=metric, level="cells", sample_size=100, max_dim=1)["data"]["diagram"])
        for metric in ("euclidean", "diffusion")
    )
    assert ((hidden > 0.2).sum(), (found > 0.2).sum()) == (0, 4)


@pytest.mark.parametrize("metric", ["euclidean", "diffusion"])
def test_populations_tell_a_true_map_from_random_points(noisy_circle, metric, log):
    record = compare(noisy_circle, metric=metric, max_dim=1)
    assert (record["params"]["level"], record["density"][-1]) == ("populations", 1)
    assert (np.diff(record["data"]["diagram"]) > 0.2).sum() == 4
    circle, random = record["summary"].loc["circle"], record["summary"].loc["random"]
    for score in set(SCORES) - {"h0_correlation"}:  # a circle has no clusters to merge
        assert (circle[score] > random[score]) == (record["better"][score] == "higher")
    assert [log.getvalue().count(f"{way} is better") for way in ("lower", "higher")] == [3, 4]


def test_too_few_distinct_cells_for_populations(points):
    adata = cells(np.repeat(points[:20], 25, axis=0))
    assert compare(adata, "pca")["params"]["level"] == "cells"


@pytest.mark.parametrize("key", ["X_pca", "X_gsne"])
def test_a_change_is_noticed_by_scores_and_plots(mapped, key):
    scgsne.tl.compare_topology(mapped, **QUICK)
    mapped.obsm[key][7] += 1
    for plot in (scgsne.pl.betti_curves, scgsne.pl.persistence_diagram):
        with pytest.warns(UserWarning, match=f"{key}.*has changed"):
            plot(mapped, show=False)
    for call in (compare, lambda adata: scgsne.pl.shepard(adata, show=False)):
        with pytest.warns(UserWarning, match="the map or its input 'X_pca' has changed"):
            call(mapped)
    plt.close("all")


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
        ({"level": "genes"}, "level"),
        ({"level": "populations", "sample_size": 200}, "at least 400 cells"),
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


def test_trustworthiness_minds_strangers_and_not_noise():
    rng = np.random.default_rng(0)
    kind = np.arange(1200) % 12
    adata = cells(18 * rng.normal(size=(12, 4))[kind] + (noise := rng.normal(size=(1200, 4))))
    places = 20 * np.column_stack(np.divmod(kind, 4))
    adata.obsm["X_noise_drawn"], adata.obsm["X_noise_left"] = places + noise[:, :2], places + rng.normal(size=(1200, 2))
    adata.obsm["X_stacked"] = 20 * (kind // 2)[:, None] + noise[:, :2]
    scgsne.tl.compare_topology(adata, n_samples=2, sample_size=20, max_dim=1)
    trust, recall = (adata.uns["topology"]["summary"][score] for score in ("trustworthiness", "recall"))
    assert recall["stacked"] > 1.5 * recall["noise_left"]  # recall prefers the map that mixes the kinds
    # A neighbour drawn at random from a cell's own twelfth has a mean rank of a twenty-fourth.
    assert trust["noise_left"] == pytest.approx(1 - 2 * (1 / 24 - 10 / 1200), abs=0.01)
    assert trust["noise_drawn"] > trust["noise_left"] > trust["stacked"] + 0.3
    assert abs(trust["random"]) < 0.05
