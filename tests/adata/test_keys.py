from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scgsne
from scgsne._adata.store.marks import bears, marks_of
from scgsne._adata.store.records import kind_of, record_of

from ..helpers import cells, clusters, untouched

QUICK = {"n_samples": 1, "sample_size": 10}
POINTS = clusters(60)


def gsne(adata, **options):
    scgsne.tl.gsne(adata, n_iter=5, **options)


def project(adata, **options):
    gsne(reference := cells(POINTS))
    scgsne.tl.project(adata, reference, **options)


def sweep_lam(adata, **options):
    scgsne.tl.sweep_lam(adata, [0], n_iter=5, **QUICK, **options)


def compare_topology(adata, **options):
    scgsne.tl.compare_topology(adata, "gsne", **QUICK, **options)


@pytest.fixture(scope="module")
def analysed():
    adata = cells(POINTS)
    for tool in (gsne, sweep_lam, compare_topology):
        tool(adata)
    adata.obsm.update(X_umap=POINTS[:, :2], X_scVI=POINTS[:, :8], spatial=POINTS[:, 2:4])
    adata.uns.update(umap={"params": {"a": 1}}, note="mine")
    return adata


NEVER = ["X_pca", "pca", "PCA", "X", "neighbors", "spatial", "umap", "note"]
NOT_FOR_MAPS = [*NEVER, "X_umap", "X_scVI", "scVI", "gsne", "topology", "gsne_sweep"]
TAKEN = {
    gsne: NOT_FOR_MAPS,
    project: NOT_FOR_MAPS,
    sweep_lam: [*NEVER, "gsne", "topology"],
    compare_topology: [*NEVER, "gsne", "gsne_sweep"],
}


@pytest.mark.parametrize("tool", TAKEN)
def test_no_tool_overwrites_data_or_a_result_of_another_kind(analysed, tool):
    for key in TAKEN[tool]:
        with untouched(analysed), pytest.raises(scgsne.InputError, match="another `key_added`"):
            tool(analysed, key_added=key)


@pytest.mark.parametrize("tool", TAKEN)
def test_a_tool_replaces_its_own_result(analysed, tool):
    adata = analysed.copy()
    before = dict(adata.uns)
    tool(adata)
    assert adata.uns.keys() == before.keys()
    assert any(adata.uns[key] is not before[key] for key in before)


def test_a_map_cannot_replace_the_map_that_it_is_made_from(analysed):
    with untouched(analysed), pytest.raises(scgsne.InputError, match="from which it is made"):
        gsne(analysed, use_rep="gsne")


@pytest.mark.parametrize("key", ["X_umap", "by_hand"])
@pytest.mark.parametrize("tool", [gsne, project])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(5, 15)])
def test_a_map_is_ours_by_its_content_and_not_by_a_leftover_record(key, tool, rows):
    tool(adata := cells(POINTS), key_added=key)
    adata = adata[rows].copy()
    ours, record = adata.obsm[key], adata.uns[key]
    for same in (ours.astype(np.float64), pd.DataFrame(ours, adata.obs_names), -ours[:, ::-1]):
        adata.obsm[key] = same
        assert record_of(adata, key) is record
    tool(adata.copy(), key_added=key)
    adata.obsm[key] = POINTS[rows, :2]
    assert record_of(adata, key) == {}
    for leftovers in ({key: record}, {}):
        adata.uns = leftovers
        with untouched(adata), pytest.raises(scgsne.InputError, match="another tool's map"):
            tool(adata, key_added=key)


def test_the_marks_of_a_large_map_know_its_cells_and_no_others():
    ours, others = np.random.default_rng(0).normal(size=(2, 50_000, 2)).astype(np.float32)
    marks = marks_of(ours)
    assert bears(ours[::-7], marks)
    assert np.mean([bears(cell[None], marks) for cell in others[:1000]]) < 0.15
    assert np.flatnonzero(np.unpackbits(marks_of(np.array([[1.5, -2.25]])))).tolist() == [1385]  # as files hold it


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_map_of_an_earlier_format_is_known_by_its_content_too(version):
    old = ad.read_h5ad(Path(__file__).parents[1] / "data" / f"format_{version}.h5ad")
    for key in ("X_umap", "mine"):
        old.obsm[key], old.uns[key] = old.obsm["X_gsne"], old.uns["gsne"]
        gsne(old[::-1].copy(), key_added=key)
        replaced = old.copy()
        replaced.obsm[key] = old.obsm["X_gsne_lam1"]
        assert record_of(replaced, key) == {}
        for adata in (replaced, replaced[:50].copy()):
            with pytest.raises(scgsne.InputError, match="another tool's map"):
                gsne(adata, key_added=key)
    assert record_of(old[:50], "X_umap") == {}
    assert kind_of(record_of(old[:50], "X_gsne")) == "map"
    sweep_lam(old[:50].copy())


def test_a_column_of_labels_is_not_overwritten():
    adata = cells(POINTS)
    adata.obs["gsne_distance"] = "far"
    with untouched(adata), pytest.raises(scgsne.InputError, match="gsne_distance"):
        project(adata)


@pytest.mark.parametrize(("first", "second"), [("X_gsne", None), (None, "X_gsne")])
def test_a_replaced_map_leaves_no_record_under_its_other_spelling(first, second):
    adata = cells(POINTS)
    gsne(adata, key_added=first, n_pcs=5)
    gsne(adata, key_added=second)
    assert len(adata.uns) == 1
    assert record_of(adata, "X_gsne")["params"]["n_pcs"] == 12


def test_a_replaced_projection_takes_its_column_with_it():
    adata = cells(POINTS)
    project(adata)
    assert "gsne_distance" in adata.obs
    gsne(adata)
    assert "gsne_distance" not in adata.obs


def test_a_record_that_outlived_its_map_is_ignored():
    adata = cells(POINTS)
    gsne(adata)
    adata.obsm = {"X_pca": POINTS[:, :6], "X_umap": np.array(POINTS[:, :2])}
    scgsne.tl.compare_topology(adata, **QUICK)
    assert adata.uns["topology"]["params"]["n_pcs"] == 6


def test_a_record_says_its_kind_and_an_older_one_is_known_by_its_entries():
    adata = cells(POINTS)
    gsne(adata)
    scgsne.tl.project(adata, adata, key_added="placed")
    scgsne.tl.sweep_lam(adata, [0], n_iter=5, **QUICK)
    scgsne.tl.compare_topology(adata, "gsne", **QUICK)
    scgsne.tl.check_map(adata)
    scgsne.tl.find_loops(adata, [], n_resamples=3)
    kinds = {
        "gsne": "map",
        "placed": "map",
        "gsne_sweep": "sweep",
        "topology": "topology",
        "gsne_check": "check",
        "loops": "loops",
    }
    for key, kind in kinds.items():
        record = adata.uns[key]
        assert kind_of(record | {"best_lam": 1}) == record.pop("kind") == kind
        assert kind_of(record | {"format_version": 2}) == kind
