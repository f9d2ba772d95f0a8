import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scgsne

from ..helpers import assert_good_map, cells, clusters, map_of, saved_and_read, untouched

COUNTS = np.abs(clusters(120) * 4).round()


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "csr_matrix": sparse.csr_matrix,
    "csc_array": sparse.csc_array,
    "int64": lambda x: x.astype(np.int64),
    "uint8": lambda x: x.astype(np.uint8),
    "float16": lambda x: x.astype(np.float16),
    "float64": lambda x: x.astype(np.float64),
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "dask": lambda x: da.from_array(x, (50, 5)),
    "sparse dask": lambda x: da.from_array(x, (50, -1)).map_blocks(sparse.csr_matrix),
}


@pytest.fixture(scope="module")
def clean():
    return map_of(ad.AnnData(COUNTS), n_iter=20)


@pytest.fixture(scope="module")
def clean_from_doubles(clean):
    """Cells are denoised in the precision that they come in."""
    embedding = map_of(ad.AnnData(COUNTS.astype(np.float64)), n_iter=20)
    np.testing.assert_allclose(embedding, clean, atol=1e-4)
    return embedding


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("holder", [ad.AnnData, cells])
def test_containers_give_the_same_bits(clean, clean_from_doubles, holder, container):
    adata = holder(values := container(COUNTS))
    scgsne.tl.gsne(adata, n_iter=20)
    np.testing.assert_array_equal(adata.obsm["X_gsne"], clean if values.dtype.itemsize < 8 else clean_from_doubles)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_a_data_frame_with_duplicate_names(clean):
    names = ["a", "b"] * 60
    frame = pd.DataFrame(np.hstack([COUNTS, COUNTS]), index=names).rename(columns=str)
    adata = ad.AnnData(obs=pd.DataFrame(index=names), obsm={"pca": frame})
    np.testing.assert_array_equal(map_of(adata, use_rep="X_pca", n_pcs=12, n_iter=20), clean)


@pytest.mark.parametrize("adata", [ad.AnnData(COUNTS), ad.AnnData(sparse.csr_matrix(COUNTS)), cells(COUNTS)])
def test_backed(clean, adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "backed.h5ad")
    before = path.read_bytes()
    backed = ad.read_h5ad(path, backed="r")
    np.testing.assert_array_equal(map_of(backed, n_iter=20), clean)
    scgsne.tl.gsne(backed, n_iter=20)
    scgsne.tl.compare_topology(backed, n_samples=1, sample_size=20)
    np.testing.assert_array_equal(backed.obsm["X_gsne"], clean)
    with pytest.raises(scgsne.InputError, match="to_memory"):
        scgsne.tl.gsne(backed[:50])
    backed.file.close()
    assert path.read_bytes() == before


def test_x_is_not_read_unless_it_is_the_representation(clean):
    def refuse(block):
        raise AssertionError("X was read")

    adata = ad.AnnData(da.zeros((120, 200)).map_blocks(refuse, meta=np.zeros((0, 0))), obsm={"X_pca": COUNTS})
    scgsne.tl.gsne(adata, n_iter=20)
    scgsne.tl.compare_topology(adata, n_samples=1, sample_size=20)
    np.testing.assert_array_equal(adata.obsm["X_gsne"], clean)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_without_a_pca_one_is_computed_as_scanpy_does(container):
    adata = ad.AnnData(container(clusters(150, 80)))
    adata.var["highly_variable"] = np.arange(80) < 70
    expected = sc.pp.pca(adata, copy=True)
    with (
        untouched(adata),
        pytest.warns(UserWarning, match="no PCA"),
        pytest.raises(scgsne.InputError, match="diverged"),
    ):
        scgsne.tl.gsne(adata, learning_rate=1e30)
    with pytest.warns(UserWarning, match="no PCA"):
        scgsne.tl.gsne(adata, n_iter=20)
    np.testing.assert_allclose(adata.obsm["X_pca"], expected.obsm["X_pca"], atol=1e-3)
    assert adata.varm["PCs"].shape == (80, 50)


@pytest.mark.parametrize("method", ["auto", "fft"])
@pytest.mark.parametrize("n_features", [1, 2])
def test_very_few_features(points, method, n_features):
    narrow = points[:, :n_features]
    assert_good_map(narrow, map_of(cells(narrow), method=method), correlation=0.75)


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_a_constant_column_an_offset_and_one_wild_cell(points, method):
    odd = np.column_stack([points.astype(np.float64) + 1e9, np.full(300, 7)])
    odd[0, :12] += 1e7
    embedding = map_of(cells(odd), method=method)
    assert_good_map(points[1:], embedding[1:])
    assert np.ptp(embedding, axis=0).max() < 2 * np.ptp(embedding[1:], axis=0).max()


def test_nearly_all_cells_identical(points):
    points[5:] = points[5]
    assert np.isfinite(map_of(cells(points), n_iter=100)).all()


@pytest.mark.parametrize(
    ("seed", "kind"),
    [
        (lambda: None, "zarr"),
        (lambda: None, "h5ad"),
        (lambda: np.int64(3), "h5ad"),
        (np.random.default_rng, "h5ad"),
        (np.random.RandomState, "h5ad"),
    ],
)
def test_any_random_state_is_stored_as_a_seed_that_repeats_the_run(adata, tmp_path, seed, kind):
    options = {"lam": np.float32(2), "n_iter": np.int16(20), "rescale": np.True_, "method": np.str_("auto")}
    scgsne.tl.gsne(adata, random_state=seed(), n_jobs=np.int64(1), **options)
    stored_seed = saved_and_read(adata, tmp_path, kind).uns["gsne"]["params"]["random_state"]
    np.testing.assert_array_equal(map_of(adata, random_state=stored_seed, **options), adata.obsm["X_gsne"])
