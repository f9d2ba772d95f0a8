import io
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scgsne

from ..helpers import cells, clusters, map_of, real_data, untouched

POINTS = clusters(900)
BARCODES = [f"bc{i % 300}-{i // 300}" for i in range(900)]  # three samples with the same barcodes


def study(points=POINTS, names=BARCODES):
    return ad.AnnData(obs=pd.DataFrame(index=names), obsm={"X_pca": points})


def anchored(adata, anchor):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*have left their old place")  # in two iterations they cannot settle
        return map_of(adata, anchor=anchor, n_iter=2)


def assert_refused(adata, anchor, message):
    with untouched(adata), pytest.raises(scgsne.InputError, match=message):
        scgsne.tl.gsne(adata, anchor=anchor)


@pytest.fixture(scope="module")
def old():
    return pd.DataFrame(map_of(study()), BARCODES, ["x", "y"])


@pytest.mark.parametrize("dropped", [[100], [450], [840], range(5, 900, 25)])
@pytest.mark.parametrize("order", [np.arange(900), np.argsort(np.arange(900) % 5, kind="stable")])
def test_row_numbers_that_have_passed_to_other_cells_are_refused(old, dropped, order):
    anchor = old.iloc[order].reset_index(drop=True)
    assert_refused(cells(np.delete(POINTS[order], dropped, axis=0)), anchor, "row numbers")
    anchored(cells(POINTS[order])[np.delete(np.arange(900), dropped)], anchor)
    anchored(cells(POINTS[order][:700]), anchor)
    anchored(cells(POINTS[order]), anchor[:700])


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.75, 1])
def test_names_that_are_partly_other_cells_are_refused(old, share):
    rng = np.random.default_rng(0)
    for rows in (np.arange(int(900 * share)), rng.permutation(900)[: int(900 * share)]):
        names = np.array(BARCODES)
        names[rows] = rng.permutation(names[rows])
        assert_refused(study(names=names), old, "sample's name")


def test_two_samples_with_their_suffixes_swapped_are_refused(old):
    order = np.random.default_rng(0).permutation(900)
    swapped = BARCODES[:300] + BARCODES[600:] + BARCODES[300:600]
    assert_refused(study(POINTS[order], swapped), old.iloc[order].set_axis(BARCODES), "suffix")


def test_sound_anchors_are_accepted(old, pbmc):
    rng, is_third = np.random.default_rng(0), np.arange(900)[:, None] >= 800
    anchored(study(POINTS + rng.normal(size=POINTS.shape)), old)
    anchored(study()[::5], old)
    anchored(study()[:20], old)
    anchored(study(), old + 200 * is_third)  # the old map had a batch apart
    anchored(study(POINTS + 30 * is_third), old)  # the data have
    for key in ("X_umap", "X_pca"):
        anchored(pbmc, pd.DataFrame(pbmc.obsm[key][:, :2], pbmc.obs_names))


def test_one_cell_type_on_a_new_pca_is_accepted():
    import scanpy as sc

    adata = real_data("pbmc3k")
    old = pd.DataFrame(map_of(adata), adata.obs_names)
    part = adata[adata.obs["label"] == adata.obs["label"].mode()[0]].copy()
    sc.pp.normalize_total(part, target_sum=1e4)
    sc.pp.log1p(part)
    sc.pp.filter_genes(part, min_cells=100)
    sc.pp.pca(part)
    anchored(part, old)


@pytest.mark.parametrize("names", [BARCODES, [str(i + 7) for i in range(900)]])
def test_a_table_with_its_names_in_a_column_is_an_ordinary_anchor(old, names):
    table = old.astype(float).round(3).set_axis(pd.Index(names, name="Barcode"))
    from_csv = pd.read_csv(io.StringIO(table[::-1].to_csv()))
    for anchor in (from_csv, from_csv[["x", "y", "Barcode"]]):
        np.testing.assert_array_equal(anchored(study(names=names), anchor), anchored(study(names=names), table))
    for further in (np.arange(900) % 5, "T cell"):
        for anchor in (table, from_csv):
            assert_refused(study(names=names), anchor.assign(Cluster=further), "no axes: 'Cluster'")
    assert_refused(study(names=names), table.assign(depth=0.5), "'depth'")
    assert_refused(study(names=[f"other{i}" for i in range(900)]), from_csv, "shares no cell name")
