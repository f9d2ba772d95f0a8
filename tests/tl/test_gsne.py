import inspect
import io
import sys
from dataclasses import asdict

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse

import scgsne
from scgsne import InputError, _progress
from scgsne._method.settings import Settings

from .. import oracle
from ..helpers import assert_good_map, cells, clusters, embedded, map_of, saved_and_read, untouched


def test_it_adds_a_map_and_a_record_and_nothing_else(adata, points):
    with untouched(adata):
        assert scgsne.tl.gsne(adata) is None
        embedding, record = adata.obsm.pop("X_gsne"), adata.uns.pop("gsne")
    assert_good_map(points, embedding)
    assert (record["format_version"], record["scgsne_version"]) == (4, scgsne.__version__)
    expected = {"lam": 5, "use_rep": "X_pca", "n_pcs": 12, "metric": "euclidean", "n_neighbors": 14, "graph": "stored"}
    assert expected.items() <= record["params"].items()


def test_copy_and_key_added(adata):
    with untouched(adata):
        result = embedded(adata, key_added="X_other", n_iter=5)
    assert set(result.obsm) - set(adata.obsm) == set(result.uns) - set(adata.uns) == {"X_other"}


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_result_survives_saving(adata, tmp_path, kind):
    scgsne.tl.gsne(adata, clip_quantile=None, floor="fit", n_iter=20)
    records = saved_and_read(adata, tmp_path, kind).uns["gsne"], adata.uns["gsne"]
    for record in records:
        record["recipe"]["stages"] = record["recipe"]["stages"].to_dict("list")
    np.testing.assert_equal(*records)


def test_defaults_agree_everywhere():
    for function in (scgsne.tl.gsne, scgsne.GSNE):
        defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
        assert defaults.pop("anchor_weight", 1) == 1  # it is set only with an anchor
        assert asdict(Settings()).keys() - {"anchor_weight"} <= defaults.keys()
        assert Settings.checked(defaults) == Settings()


def test_seeds(adata):
    first, again, other = (map_of(adata, random_state=seed, n_iter=50) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_starts(adata, points):
    still = {"n_iter": 1, "learning_rate": 1e-20}
    adata.obsm["X_wide"] = given = points[:, 3:7] * 3
    np.testing.assert_array_equal(map_of(adata, init_pos=given[:, :2], **still), given[:, :2])
    scaled = map_of(adata, init_pos="wide", **still)
    assert scaled.std(axis=0).max() == pytest.approx(1, abs=0.01)
    assert oracle.correlation(given[:, :2], scaled) > 0.999
    assert_good_map(points, map_of(adata, init_pos="random"), correlation=0.7)


def test_paga_start(adata, points):
    sc.pp.neighbors(adata, 70, use_rep="X_pca")  # PAGA needs an edge between groups
    sc.tl.paga(adata, groups="label")
    with pytest.raises(InputError, match=r"sc\.pl\.paga"):
        map_of(adata, init_pos="paga")
    adata.uns["paga"]["pos"] = nodes = np.array([points[group::5, :2].mean(axis=0) for group in range(5)])
    start = map_of(adata, init_pos="paga", n_iter=1, learning_rate=1e-20)
    assert oracle.correlation(nodes[np.arange(300) % 5], start) > 0.9


@pytest.mark.parametrize("n_cells", [4, 20])
def test_a_perplexity_is_lowered_to_fit(points, n_cells):
    with pytest.warns(UserWarning, match="perplexity=30 is too large"):
        result = embedded(cells(points[:n_cells]), perplexity=30)
    assert result.uns["gsne"]["params"]["perplexity"] == (n_cells - 1) / 2


@pytest.mark.parametrize(
    ("verbosity", "place", "shown"),
    [(0, "terminal", False), (1, "terminal", True), (1, "ipykernel.iostream", True), (1, "file", False)],
)
def test_progress_is_drawn_where_it_is_watched(adata, log, monkeypatch, verbosity, place, shown):
    stream = type("Stream", (io.StringIO,), {"__module__": place, "isatty": lambda _: place == "terminal"})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    sc.settings.verbosity, before = verbosity, log.getvalue()
    scgsne.tl.gsne(adata, n_iter=5)
    assert ("g-SNE" in stream.getvalue()) == shown
    assert log.getvalue() == before


BAD_OPTIONS = {
    "lam": [-1, np.nan, np.inf, "five", None, True, [1, 2]],
    "n_components": [1, 4, 2.5],
    "perplexity": [0, -3, np.nan, "auto"],
    "floor": [0, -1, "low"],
    "n_neighbors": [1, 2.5],
    "denoise": ["yes", 2],
    "tension": [-1, np.nan, "on"],
    "exaggeration": [0.5, "high"],
    "pressure": [-1, 11, "high", np.nan],
    "rescale": ["yes", None],
    "clip_quantile": [0, 1.5, np.nan],
    "n_iter": [0, -1, 10.5],
    "early_exaggeration": [0, np.inf],
    "learning_rate": [0, -1, "fast"],
    "method": ["barnes_hut", None],
    "random_state": [-1, "seed", 0.5],
    "n_jobs": [0, 1.5],
    "n_pcs": [-1, 13, "all"],
    "n_landmarks": [3, 0.5],
    "key_added": ["", "a/b", 3],
    "copy": ["no"],
    "init_pos": [
        np.zeros((299, 2)),
        np.ones((300, 3)),
        np.ones(300),
        np.ones((300, 2)),
        np.full((300, 2), np.nan),
        None,
    ],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name, values in BAD_OPTIONS.items() for value in values])
def test_a_bad_option_is_named(adata, name, value):
    with untouched(adata), pytest.raises(InputError, match=name):
        scgsne.tl.gsne(adata, **{name: value})


@pytest.mark.parametrize(
    ("name", "present"), [("use_rep", "X_pca"), ("init_pos", "X_pca"), ("neighbors_key", "neighbors")]
)
def test_a_missing_key_lists_those_present(adata, name, present):
    with untouched(adata), pytest.raises(KeyError, match=f"'absent' is not in.*'{present}'"):
        scgsne.tl.gsne(adata, **{name: "absent"})


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("options", [{}, {"n_landmarks": 10}])
def test_non_finite_cells_are_counted(adata, value, options):
    adata.obsm["X_pca"][[7, 30, 200], 2] = value
    with untouched(adata), pytest.raises(InputError, match="in 3 cells, the first at row 7"):
        scgsne.tl.gsne(adata, **options)


def test_non_finite_genes_are_found_before_a_pca():
    genes = clusters(100, 80)
    genes[9, 3:6] = np.nan
    with pytest.raises(InputError, match="in 1 cell, the first at row 9"):
        scgsne.tl.gsne(ad.AnnData(sparse.csr_matrix(genes)))


@pytest.mark.parametrize(
    ("adata", "message"),
    [
        (cells(np.ones((50, 5))), "identical"),
        (ad.AnnData(sparse.csr_matrix((50, 80))), "identical"),
        (cells(np.eye(3)), "Too few cells.*at least 4"),
        (ad.AnnData(), "Too few cells"),
        (ad.AnnData(obsm={"X_scVI": np.eye(9)}), "use_rep.*X_scVI"),
        (cells(np.full((9, 2), "a")), "real numbers"),
        (cells(np.eye(9) * 1e200), "Scale it down"),
        (np.eye(9), "must be an AnnData"),
    ],
)
def test_unusable_cells(adata, message):
    with pytest.raises(InputError, match=message):
        scgsne.tl.gsne(adata)


def test_all_pairs_is_refused_before_a_cell_is_read():
    with pytest.raises(InputError, match="limited to 10,000 cells"):
        scgsne.tl.gsne(cells(np.full((10_001, 2), np.nan)), method="exact")


def test_a_perplexity_that_would_exhaust_memory_is_refused():
    with pytest.raises(InputError, match="largest allowed is 1000"):
        scgsne.tl.gsne(cells(np.full((100_000, 2), np.nan)), perplexity=1001)


def test_a_huge_sparse_matrix_is_not_densified():
    with pytest.raises(InputError, match=r"past the limit.*sc\.pp\.pca"):
        scgsne.tl.gsne(ad.AnnData(sparse.csr_matrix((60_000, 20_000), dtype=np.float32)), use_rep="X")
