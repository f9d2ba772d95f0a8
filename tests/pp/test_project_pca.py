import warnings

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.decomposition import PCA

import scgsne
from scgsne import InputError

from ..helpers import real_data, saved_and_read, untouched

N_GENES, N_COMPS = 120, 6
GENES = np.array([f"gene{i}" for i in range(N_GENES)])
NUMBERS = np.arange(N_GENES).astype(str)
VARIABLE = np.arange(N_GENES) % 3 > 0


def simulated_counts(n_cells=360):
    """Three cell types, with genes from very rare, which scaling clips, to abundant."""
    rng = np.random.default_rng(0)
    rates = np.geomspace(0.01, 10, N_GENES) * rng.lognormal(0, 0.7, (3, N_GENES))
    return rng.poisson(rates[np.arange(n_cells) % 3]).astype(np.float32)


def log_normalised(counts, total=1e4):
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.float32(total))


COUNTS = simulated_counts()
KNOWN, NEW = np.split(log_normalised(COUNTS), [300])


def with_genes(values, names=GENES):
    with warnings.catch_warnings(action="ignore"):  # of repeated names
        return ad.AnnData(values.copy(), var={"var_names": names})


def expected(new=NEW, *, genes=slice(None), scale=True, centre=True, clip=np.inf):
    """The same steps in NumPy and scikit-learn."""
    known, new = KNOWN[:, genes].astype(np.float64), new[:, genes]
    if scale:
        mean, std = known.mean(axis=0) * centre, known.std(axis=0, ddof=1)
        known, new = (np.clip((values - mean) / np.where(std > 0, std, 1), -clip, clip) for values in (known, new))
    return PCA(N_COMPS, svd_solver="full").fit(known).transform(new)


def assert_same(found, wanted):
    np.testing.assert_allclose(found * np.sign((found * wanted).sum(axis=0)), wanted, atol=5e-3)


def prepared(*steps, **options):
    adata = with_genes(KNOWN)
    for step in steps:
        adata = result if (result := step(adata)) is not None else adata
    return pca(adata, **options)


def pca(adata, **options):
    sc.pp.pca(adata, n_comps=N_COMPS, **options)
    return adata


def scaled(**options):
    return lambda adata: sc.pp.scale(adata, **options)


def keep_raw(adata):
    adata.raw = adata.copy()


def keep_layer(adata):
    adata.layers["kept"] = adata.X.copy()


def keep_counts(adata):
    adata.layers["counts"] = sparse.csr_matrix(COUNTS[:300])


def mask_genes(adata):
    adata.var["highly_variable"] = VARIABLE


def subset_genes(adata):
    return adata[:, VARIABLE].copy()


def make_sparse(adata):
    adata.X = sparse.csr_matrix(adata.X)


def forget_moments(adata):
    del adata.var["mean"], adata.var["std"]


def number_raw(*, column):
    def step(adata):
        adata.raw = ad.AnnData(KNOWN, var=pd.DataFrame({"features": GENES} if column else {}, NUMBERS))

    return step


def projected(query, reference, **options):
    return scgsne.pp.project_pca(query, reference, copy=True, **options).obsm["X_pca"]


@pytest.fixture(scope="module")
def reference():
    return prepared(scaled(max_value=10))


@pytest.mark.parametrize(
    ("steps", "options", "oracle"),
    [
        pytest.param([], {}, {"scale": False}, id="unscaled"),
        pytest.param([make_sparse, mask_genes], {}, {"scale": False, "genes": VARIABLE}, id="sparse, masked"),
        pytest.param([scaled()], {}, {}, id="scaled"),
        pytest.param([mask_genes, scaled(max_value=10)], {}, {"clip": 10, "genes": VARIABLE}, id="clipped, masked"),
        pytest.param([subset_genes, scaled(max_value=2.5)], {}, {"clip": 2.5, "genes": VARIABLE}, id="subset"),
        pytest.param([scaled(max_value=np.pi)], {}, {"clip": np.pi}, id="clipped at any number"),
        pytest.param([scaled(max_value=6, zero_center=False)], {}, {"clip": 6, "centre": False}, id="not centred"),
        pytest.param([keep_layer, scaled(layer="kept", max_value=4)], {"layer": "kept"}, {"clip": 4}, id="layer"),
        pytest.param([keep_layer, scaled(layer="kept")], {}, {"scale": False}, id="another layer scaled"),
        pytest.param([keep_raw, scaled(), scaled(max_value=5)], {}, {"clip": 5}, id="scaled twice"),
        pytest.param(
            [keep_raw, subset_genes, scaled(max_value=10), forget_moments],
            {},
            {"clip": 10, "genes": VARIABLE},
            id="only raw tells the scaling",
        ),
        pytest.param([keep_counts, subset_genes, scaled()], {}, {"genes": VARIABLE}, id="counts of a subset"),
        pytest.param([keep_counts, scaled(), forget_moments], {}, {}, id="only counts tell the scaling"),
        pytest.param([scaled(), forget_moments, number_raw(column=False)], {}, {}, id="raw is numbered"),
        pytest.param(
            [subset_genes, scaled(), forget_moments, number_raw(column=True)],
            {},
            {"genes": VARIABLE},
            id="raw has its names in a column",
        ),
    ],
)
def test_each_way_to_prepare_a_reference(steps, options, oracle):
    reference, order = prepared(*steps, **options), np.random.default_rng(0).permutation(N_GENES)
    with untouched(reference):
        for values in (NEW, sparse.csc_matrix(COUNTS[300:]), log_normalised(COUNTS[300:], 7000)):
            assert_same(projected(with_genes(values[:, order], GENES[order]), reference), expected(**oracle))


def test_a_pca_without_centring_under_its_own_key():
    reference = prepared(zero_center=False, key_added="svd")
    query = scgsne.pp.project_pca(with_genes(NEW), reference, basis="svd", copy=True)
    np.testing.assert_allclose(query.obsm["svd"], NEW @ reference.varm["svd"], atol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"max_value": 10}, {"max_value": 8.76}, {"max_value": 10, "zero_center": False}]
)
def test_a_reference_that_lost_its_scaled_values_and_some_cells(options):
    reference = prepared(keep_layer, scaled(**options))
    reference.X = COUNTS[:300]
    wanted = expected(clip=options.get("max_value", np.inf), centre=options.get("zero_center", True))
    assert_same(projected(with_genes(NEW), reference[np.arange(300) % 3 > 0]), wanted)


def test_matrices_on_disk_in_dask_and_in_layers(reference, tmp_path):
    reference.write_h5ad(tmp_path / "reference.h5ad")
    with_genes(sparse.csr_matrix(NEW)).write_h5ad(tmp_path / "query.h5ad")
    query, backed = (ad.read_h5ad(tmp_path / f"{name}.h5ad", backed="r") for name in ("query", "reference"))
    scgsne.pp.project_pca(query, backed)
    assert_same(query.obsm["X_pca"], expected(clip=10))

    query = with_genes(COUNTS[300:])
    query.layers["log"] = da.from_array(NEW, (25, 50)).map_blocks(sparse.csr_matrix)
    assert_same(projected(query, reference, layer="log"), expected(clip=10))


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_missing_genes_are_reported_and_made_up_for(tmp_path, kind):
    is_kept = np.arange(N_GENES) % 3 > 0
    query, reference = with_genes(NEW[:, is_kept], GENES[is_kept]), prepared(scaled())
    with pytest.warns(UserWarning, match="lacks 40 of the 120 genes.*'gene0', 'gene3'"):
        scgsne.pp.project_pca(query, reference)
    assert list(saved_and_read(query, tmp_path, kind).uns["pca"]["missing_genes"]) == list(GENES[::3])
    full = projected(with_genes(NEW), reference)[:, :2]  # the two that part the types
    averaged = expected(np.where(is_kept, NEW, KNOWN.mean(axis=0)))[:, :2]
    errors = [np.abs(np.abs(each) - np.abs(full)).mean() for each in (query.obsm["X_pca"][:, :2], averaged)]
    assert errors[0] < 0.6 * errors[1]


def test_repeated_names_matter_only_where_they_are_ambiguous():
    reference, names = prepared(mask_genes), GENES.copy()
    names[3] = names[0]  # neither is in the PCA
    assert_same(projected(with_genes(NEW, GENES)[:, ::-1], reference), expected(scale=False, genes=VARIABLE))
    query = with_genes(NEW, names)
    scgsne.pp.project_pca(query, reference)
    with warnings.catch_warnings(action="ignore"):
        without = with_genes(NEW, names)[:, ~np.isin(GENES, GENES[[0, 3]])].copy()
    np.testing.assert_allclose(query.obsm["X_pca"], projected(without, reference), atol=0.02)
    names[3] = names[1]
    with pytest.raises(InputError, match=r"twice in the query.*'gene1'"):
        scgsne.pp.project_pca(with_genes(NEW, names), reference)


@pytest.mark.parametrize(
    ("values", "names", "message"),
    [
        (NEW - NEW.mean(axis=0), GENES, "already scaled"),
        (0 * NEW, GENES, "is empty"),
        (NEW[:, :40], GENES[:40], "lacks 80 of the 120"),
        (NEW, np.char.upper(GENES), "lacks 120 of the 120.*'GENE0'"),
        (np.where(np.arange(60)[:, None] == 7, np.inf, NEW), GENES, "in 1 cell, the first at row 7"),
    ],
)
def test_an_unfit_query_is_refused(reference, values, names, message):
    query = with_genes(values, names)
    with untouched(query), pytest.raises(InputError, match=message):
        scgsne.pp.project_pca(query, reference)


@pytest.mark.parametrize("n_cells", [1, 60])
@pytest.mark.parametrize(
    "values",
    [
        COUNTS[300:].astype(int),
        COUNTS[300:] * 0.73,
        np.expm1(NEW),
        np.log1p(NEW),
        NEW / np.log(2),
        np.log1p(COUNTS[300:]),
        log_normalised(COUNTS[300:], 1e6),
    ],
    ids=["integers", "fractions", "no logarithm", "two", "base 2", "not normalised", "per million"],
)
def test_a_query_is_brought_to_the_references_units(reference, values, n_cells):
    wanted = projected(with_genes(NEW), reference)[:n_cells]
    np.testing.assert_allclose(projected(with_genes(values[:n_cells]), reference), wanted, atol=5e-3)


@pytest.mark.parametrize("total", [1e4, 1e6, 1234.5, np.median(COUNTS[:300].sum(axis=1))])
@pytest.mark.parametrize("forward", [np.asarray, np.expm1, lambda values: values / np.log(2)])
def test_the_total_is_found_though_the_reference_dropped_genes(total, forward):
    known, new = np.split(forward(log_normalised(COUNTS, total)), [300])
    reference = subset_genes(with_genes(known))
    sc.pp.scale(reference, max_value=10)
    wanted = np.clip((new[:, VARIABLE] - reference.var["mean"].values) / reference.var["std"].values, -10, 10)
    wanted = (wanted - reference.X.mean(axis=0)) @ pca(reference).varm["PCs"]
    for query in (with_genes(COUNTS[300:]), subset_genes(with_genes(log_normalised(COUNTS[300:], 7000)))):
        np.testing.assert_allclose(projected(query, reference), wanted, atol=5e-3)


def test_genes_that_the_reference_never_had_do_not_count_towards_the_total(reference):
    query = with_genes(np.hstack([COUNTS[300:], COUNTS[:60, -20:]]), [*GENES, *NUMBERS[:20]])
    assert_same(projected(query, reference), expected(clip=10))


def test_counts_that_are_not_whole_and_size_factors():
    rng = np.random.default_rng(0)
    corrected = COUNTS * rng.lognormal(0, 0.2, COUNTS.shape).astype(np.float32) * 3
    reference = pca(with_genes(log_normalised(corrected[:300])))
    np.testing.assert_allclose(
        projected(with_genes(corrected[:60]), reference), reference.obsm["X_pca"][:60], atol=5e-3
    )

    by_factors = np.log1p(np.expm1(KNOWN) * rng.lognormal(0, 0.05, (300, 1)).astype(np.float32))
    reference = pca(with_genes(by_factors))
    np.testing.assert_allclose(
        projected(with_genes(by_factors[:60]), reference), reference.obsm["X_pca"][:60], atol=5e-3
    )
    np.testing.assert_allclose(projected(with_genes(COUNTS[:60]), reference), reference.obsm["X_pca"][:60], atol=0.6)


def test_a_reference_that_was_never_normalised_needs_counts():
    reference = pca(with_genes(np.log1p(COUNTS[:300])))
    np.testing.assert_allclose(projected(with_genes(COUNTS[:60]), reference), reference.obsm["X_pca"][:60], atol=5e-3)
    with pytest.raises(InputError, match="reference's cells were not"):
        projected(with_genes(NEW), reference)


@pytest.mark.parametrize("keep", [keep_raw, lambda adata: adata.layers.update(counts=COUNTS[300:])])
@pytest.mark.parametrize("zero_center", [True, False])
def test_a_scaled_query_is_read_from_what_it_kept(reference, keep, zero_center):
    query, bare = with_genes(NEW), with_genes(NEW)
    keep(query)
    for each in (query, bare):
        sc.pp.scale(each, zero_center=zero_center)
    assert_same(projected(query, reference), expected(clip=10))
    with pytest.raises(InputError, match="already scaled"):
        projected(bare, reference)


@pytest.mark.parametrize("filling", [0, np.nan])
def test_padded_genes_count_as_missing(reference, filling):
    is_padded = np.isin(GENES, GENES[70::6])
    with pytest.warns(UserWarning, match="lacks 9 of the 120 genes"):
        query = scgsne.pp.project_pca(with_genes(np.where(is_padded, filling, COUNTS[300:])), reference, copy=True)
    with pytest.warns(UserWarning, match="lacks 9 of the 120 genes"):
        np.testing.assert_allclose(query.obsm["X_pca"], projected(with_genes(COUNTS[300:])[:, ~is_padded], reference))
    assert list(query.uns["pca"]["missing_genes"]) == list(GENES[70::6])


def test_a_batch_that_an_outer_join_padded_is_named(reference):
    parts = {"full": with_genes(NEW[:30]), "panel": with_genes(NEW[30:])[:, np.arange(N_GENES) % 4 > 0]}
    query = ad.concat(parts, join="outer", label="run", index_unique="-", fill_value=0)
    with pytest.warns(UserWarning, match=r"`obs\['run'\]` is 'panel'"):
        projected(query, reference)


def test_genes_are_matched_by_a_column_of_either_side(reference):
    ids = np.char.add("ENSG", NUMBERS)
    query, by_id = with_genes(NEW[:, ::-1], ids[::-1]), reference.copy()
    query.var["symbol"], by_id.var["id"] = pd.Categorical(GENES[::-1]), ids
    with pytest.raises(InputError, match="gene_symbols='symbol'"):
        projected(query, reference)
    assert_same(projected(query, reference, gene_symbols="symbol"), expected(clip=10))
    assert_same(projected(query, by_id, gene_symbols="id"), expected(clip=10))
    with pytest.raises(KeyError, match="'symbol'"):
        projected(query, reference, gene_symbols="name")
    query.var["symbol"] = [*GENES[:2:-1], None, "gene0", "gene0"]
    with pytest.warns(UserWarning, match="lacks 3 of.*'gene0', 'gene1', 'gene2'"):
        projected(query, reference, gene_symbols="symbol")


def test_names_that_are_not_names():
    numbered, order = pca(with_genes(KNOWN, NUMBERS)), np.random.default_rng(0).permutation(N_GENES)
    assert_same(projected(with_genes(NEW, NUMBERS), numbered), expected(scale=False))
    with pytest.raises(InputError, match="mere numbers"):
        projected(with_genes(NEW[:, order], NUMBERS), numbered)
    with pytest.raises(InputError, match="numbered 0 to 118"):
        projected(with_genes(NEW[:, 1:], NUMBERS[:-1]), numbered)
    with pytest.warns(UserWarning, match="order of the columns"):
        projected(with_genes(NEW[:, order]), prepared())

    query = with_genes(NEW[:, order], NUMBERS)
    query.var["features"], numbered.var["features"] = GENES[order], GENES
    with pytest.raises(InputError, match=r"row numbers.*gene_symbols='features'"):
        projected(query, numbered)
    assert_same(projected(query, numbered, gene_symbols="features"), expected(scale=False))

    names = np.array([*GENES[:-2], "nan", "nan-1"])
    with pytest.warns(UserWarning, match="lacks 2 of"):
        projected(with_genes(NEW[:, ::-1], names[::-1]), pca(with_genes(KNOWN, names)))


def test_the_loadings_that_fit_are_taken():
    reference = prepared()
    reference.varm["X_pca"] = prepared(mask_genes).varm["PCs"]
    assert_same(projected(with_genes(NEW), reference), expected(scale=False))


def test_clipping_that_touched_only_low_values():
    known = np.log1p(np.random.default_rng(0).poisson(40, (300, N_GENES)).astype(np.float32))
    known[0, 0] = 0
    reference = with_genes(known)
    sc.pp.scale(reference, max_value=10)
    assert reference.X.min() == -10 < -reference.X.max()
    reference.layers["kept"] = known
    np.testing.assert_allclose(projected(with_genes(known), pca(reference)), reference.obsm["X_pca"], atol=1e-3)


def test_a_gene_of_one_cell_is_no_sign_of_clipping():
    known, new = KNOWN[:100].copy(), NEW.copy()
    known[:, :2] = np.eye(100, 2)  # both scale to exactly 9.9
    new[0, 0] = new[0][new[0] > 0].min()
    new = log_normalised(np.expm1(new))
    reference = with_genes(known)
    sc.pp.scale(reference)
    wanted = (new - reference.var["mean"].to_numpy()) / reference.var["std"].to_numpy() @ pca(reference).varm["PCs"]
    np.testing.assert_allclose(projected(with_genes(new), reference), wanted, atol=1e-3)


def test_a_harmony_reference_is_pointed_to_symphony(reference):
    corrected = reference.copy()
    corrected.obsm["X_pca_harmony"] = corrected.obsm["X_pca"] + 1
    scgsne.tl.gsne(corrected, use_rep="X_pca_harmony", n_iter=5)
    with pytest.raises(InputError, match=r"Harmony corrected.*Symphony"):
        projected(with_genes(NEW), corrected, basis="pca_harmony")
    with pytest.raises(InputError, match=r"Harmony corrected.*Symphony"):
        scgsne.tl.project(scgsne.pp.project_pca(with_genes(NEW), corrected, copy=True), corrected)


@pytest.mark.parametrize("name", ["simulated", "pbmc3k", "paul15"])
def test_small_queries_and_single_types_draw_no_warning(name):
    if name == "simulated":
        adata, labels = with_genes(log_normalised(COUNTS)), np.arange(360) % 3
    else:
        adata = real_data(name)
        adata.X, labels = adata.X.astype(np.float32), adata.obs["label"].cat.codes.to_numpy()
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
        adata = adata[:, sc.pp.highly_variable_genes(adata, n_top_genes=500, inplace=False)["highly_variable"]]
    is_new = (np.arange(adata.n_obs) % 4 == 0) | (labels == 0)  # the first type is new to the reference
    reference, new = pca(adata[~is_new].copy()), np.flatnonzero(is_new)
    for rows in (new[:1], new[:10], new[:50], new, *(new[labels[new] == label] for label in range(3))):
        with warnings.catch_warnings(action="error"):
            found = projected(adata[rows].copy(), reference)
        centred = sparse.csr_array(adata.X[rows]).toarray() - np.asarray(reference.X.mean(axis=0))
        np.testing.assert_allclose(found, centred @ reference.varm["PCs"], atol=1e-3)


def test_an_unfit_reference_is_refused(reference):
    query, corrected, bare = with_genes(NEW), reference.copy(), reference.copy()
    corrected.obsm["X_pca"][::2, 0] += 1
    del bare.varm["PCs"]
    later = reference.copy()
    later.obsm["X_pca"][:, -1] *= -1
    depth = COUNTS[:300].sum(axis=1, keepdims=True) - COUNTS[:300].sum(axis=1).mean()
    regressed = with_genes(KNOWN - KNOWN.mean(axis=0) - depth * (depth.T @ KNOWN) / (depth**2).sum())
    regressed.raw = with_genes(KNOWN)
    sc.pp.scale(regressed, max_value=10)
    for unfit, message in [
        (corrected, "does not follow.*Symphony"),
        (later, "does not follow"),
        (prepared(scaled(mask_obs=np.arange(300) < 200)), "mask_obs"),
        (prepared(scaled(mask_obs=np.arange(300) < 280, zero_center=False)), "mask_obs"),
        (prepared(scaled(), forget_moments), r"keep `var\['mean'\]`"),
        (
            prepared(keep_raw, subset_genes, scaled(), forget_moments, number_raw(column=False)),
            "under the same gene names",
        ),
        (reference[:, :100], "does not follow"),
        (bare, "no loadings"),
        (pca(regressed), "regress_out"),
        (query, "overwritten"),
    ]:
        with untouched(query), pytest.raises(InputError, match=message):
            scgsne.pp.project_pca(query, unfit)
