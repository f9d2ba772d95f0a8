from unittest import mock

import numpy as np
import pytest

import scgsne
from scgsne._evaluation.sweep import recommend_lam
from scgsne._method import problem

from ..helpers import cells, embedded, map_of, real_data, saved_and_read, untouched

QUICK = {"n_samples": 3, "sample_size": 30, "n_iter": 60}


def test_each_map_is_the_one_gsne_makes_from_affinities_built_once(adata):
    with mock.patch.object(problem, "joint_affinities", wraps=problem.joint_affinities) as build:
        scgsne.tl.sweep_lam(adata, [2.5, 1, 1], **QUICK)
    assert build.call_count == 1
    summary = adata.uns["gsne_sweep"]["summary"]
    assert list(summary["basis"]) == ["X_gsne_lam0", "X_gsne_lam1", "X_gsne_lam2.5"]
    for lam, basis in zip(summary["lam"], summary["basis"], strict=True):
        np.testing.assert_array_equal(adata.obsm[basis], map_of(adata, lam=lam, n_iter=60))


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_key_added_copy_and_saving(adata, tmp_path, kind):
    with untouched(adata):
        result = scgsne.tl.sweep_lam(adata, [5], key_added="mine", copy=True, **QUICK)
    loaded = saved_and_read(result, tmp_path, kind)
    assert {"X_mine_lam0", "X_mine_lam5"} < set(loaded.obsm)
    assert loaded.uns["mine"]["best_lam"] == result.uns["mine"]["best_lam"]
    assert loaded.uns["mine"]["summary"].to_dict() == result.uns["mine"]["summary"].to_dict()


@pytest.mark.parametrize(
    ("trust_at_5", "rtd_at_1", "expected"),
    [(0.979, [4, 8, 6], 1), (0.981, [4, 8, 6], 5), (0.981, [2.9, 7.3, 4.9], 1), (0.981, [3.1, 7.1, 5.1], 5)],
)
def test_the_rule(trust_at_5, rtd_at_1, expected):
    rows = {0: (1, [5, 9, 7]), 1: (1, rtd_at_1), 5: (trust_at_5, [3, 7, 5])}
    assert (
        recommend_lam({lam: {"trustworthiness": np.array([r]), "rtd": np.array(d)} for lam, (r, d) in rows.items()})
        == expected
    )


def test_auto_follows_the_sweep_and_records_it(points, tmp_path):
    adata = cells(points[:100])
    result = saved_and_read(embedded(adata, lam="auto", n_iter=100), tmp_path, "h5ad")
    scgsne.tl.sweep_lam(adata, n_iter=100)
    best, summary = adata.uns["gsne_sweep"]["best_lam"], adata.uns["gsne_sweep"]["summary"]
    assert result.uns["gsne"]["params"]["lam"] == best
    np.testing.assert_array_equal(result.uns["gsne"]["lam_selection"]["rtd"], summary["rtd"])
    np.testing.assert_array_equal(result.obsm["X_gsne"], adata.obsm[summary.loc[best, "basis"]])


@pytest.mark.parametrize(("name", "too_large"), [("bundled", 100), ("pbmc3k", 50)])
def test_a_collapsing_lam_is_not_recommended(pbmc, name, too_large):
    points = (pbmc if name == "bundled" else real_data(name)).obsm["X_pca"]
    fragile = {"perplexity": 30, "floor": 1, "denoise": False, "tension": 0, "clip_quantile": 0.95}
    fragile |= {"exaggeration": 1, "pressure": 0, "n_iter": 400}
    record = scgsne.tl.sweep_lam(cells(points), [1, 5, too_large], n_samples=5, **fragile, copy=True).uns["gsne_sweep"]
    assert record["summary"].loc[too_large, "collapsed"]
    assert 0 < record["best_lam"] < too_large
    again = map_of(cells(points), lam=record["best_lam"], random_state=1, **fragile)
    assert scgsne.metrics.neighbor_recall(points, again) > 0.9 * record["summary"].loc[0, "recall"]


@pytest.mark.parametrize("lams", [[], [-1], [np.nan], 5, "auto", ["auto"], [[1], [2, 3]]])
def test_bad_lams(adata, lams):
    with untouched(adata), pytest.raises(scgsne.InputError, match="lams"):
        scgsne.tl.sweep_lam(adata, lams)


def test_an_unknown_option(adata):
    with pytest.raises(TypeError, match="perplexty"):
        scgsne.tl.sweep_lam(adata, perplexty=5)


@pytest.mark.quality
def test_a_map_that_draws_less_noise_is_not_set_aside():
    summary = (
        record := scgsne.tl.sweep_lam(cells(real_data("pbmc3k").obsm["X_pca"]), [5], copy=True).uns["gsne_sweep"]
    )["summary"]
    assert summary.loc[5, "recall"] < 0.9 * summary.loc[0, "recall"]
    assert record["best_lam"] == 5
