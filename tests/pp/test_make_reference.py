from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scgsne
from scgsne import InputError

from ..helpers import real_data, saved_and_read, untouched

N_GENES, N_MARKERS = 400, 20
STORED = Path(__file__).parents[1] / "data" / "reference_4.h5ad"


def simulated(sizes, seed=0, batch_effect=0.0):
    """Counts of five types. Type k has twenty markers, "g{20k}" and on, which the others hardly express."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    types, owners = np.repeat(np.arange(5), sizes), np.arange(N_GENES) // N_MARKERS
    rates = np.where(owners < 5, np.where(owners == np.arange(5)[:, None], 3, 0.03), fixed.lognormal(0, 1, N_GENES))
    rates = rates[types] * rng.lognormal(0, batch_effect, N_GENES) * rng.lognormal(0, 0.3, (len(types), 1))
    obs = pd.DataFrame({"type": pd.Categorical(types.astype(str))}, [f"barcode{i}" for i in range(len(types))])
    var = pd.DataFrame(index=[f"g{i}" for i in range(N_GENES)])
    return ad.AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)), obs, var)


def prepared(counts, n_genes=200, n_comps=10):
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    adata.raw = adata
    sc.pp.highly_variable_genes(adata, n_top_genes=n_genes, subset=True)
    adata.X = adata.X.toarray()
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=n_comps)
    adata.obsm["X_umap"] = adata.obsm["X_pca"][:, :2].copy()
    return adata


@pytest.fixture(scope="module")
def study():
    adata = prepared(simulated([150, 150, 100, 0, 0]))
    adata.obs["patient"], adata.var["secret"], adata.uns["notes"] = "confidential", "confidential", "confidential"
    adata.uns["type_colors"] = ["#110000", "#002200", "#000033"]
    scgsne.tl.gsne(adata, n_iter=100)
    return adata


@pytest.fixture(scope="module")
def reference(study):
    return scgsne.pp.make_reference(study, obs={"type": "found"})


def projected(query, reference, **options):
    return scgsne.tl.project(query, reference, obs="found", copy=True, **options)


@pytest.mark.parametrize(("kind", "basis"), [("h5ad", "gsne"), ("zarr", "gsne"), ("h5ad", "umap")])
def test_a_saved_reference_does_what_its_study_does(study, tmp_path, kind, basis):
    with untouched(study):
        made = saved_and_read(scgsne.pp.make_reference(study, basis=basis, obs={"type": "found"}), tmp_path, kind)
    query = simulated([20, 20, 20, 0, 0], 1)
    with untouched(made):
        found = saved_and_read(projected(query, made), tmp_path, kind)
    expected = scgsne.tl.project(query, study, basis=basis, obs={"type": "found"}, copy=True)
    np.testing.assert_array_equal(found.obsm[f"X_{basis}"], expected.obsm[f"X_{basis}"])
    np.testing.assert_array_equal(found.obs["found"].astype(str), query.obs["type"].astype(str))
    assert list(found.uns["found_colors"]) == study.uns["type_colors"]
    own = scgsne.pp.project_pca(simulated([150, 150, 100, 0, 0]), made, copy=True)
    np.testing.assert_allclose(own.obsm["X_pca"], study.obsm["X_pca"], atol=1e-3)


def test_it_holds_only_what_was_named(reference, study, tmp_path):
    reference.copy().write_h5ad(path := tmp_path / "reference.h5ad")
    assert not any(word in path.read_bytes() for word in (b"barcode", b"confidential", b"patient", b"secret"))
    assert (reference.X, reference.raw, list(reference.obs), set(reference.obsm)) == (
        None,
        None,
        ["found"],
        {"X_pca", "X_gsne"},
    )
    assert reference.uns["reference"]["profiles"]["sizes"].min() >= 5
    assert not np.shares_memory(reference.obsm["X_pca"], study.obsm["X_pca"])


def test_expression_is_never_published_as_a_representation(study):
    with pytest.raises(InputError, match="never the cells' own values"):
        scgsne.pp.make_reference(study, use_rep="X")


def test_a_reference_of_format_4_takes_new_cells_as_it_did():
    """Never regenerate the file."""
    stored = ad.read_h5ad(STORED)
    then = stored.uns["then"]
    with pytest.warns(UserWarning, match="unlike any"):
        found = projected(ad.AnnData(then["counts"], var=pd.DataFrame(index=then["genes"])), stored)
    np.testing.assert_allclose(found.obsm["X_pca_ref"], then["X_pca"], atol=1e-3)
    assert np.median(np.abs(found.obsm["X_gsne"] - then["X_gsne"])) < 0.01 * stored.obsm["X_gsne"].std()
    np.testing.assert_array_equal(found.obs["found"].cat.codes, then["codes"])


def test_a_pca_of_the_querys_own_is_left_alone(reference):
    counts = simulated([40, 40, 40, 0, 0], 1)
    query = prepared(counts)
    found = projected(query, reference)
    np.testing.assert_allclose(found.obsm["X_pca_ref"], projected(counts, reference).obsm["X_pca_ref"], atol=1e-3)
    np.testing.assert_array_equal(found.obsm["X_pca"], query.obsm["X_pca"])
    del query.raw
    with untouched(query), pytest.raises(InputError):
        scgsne.tl.project(query, reference)


def test_coordinates_that_cannot_be_checked_draw_a_warning(reference, study):
    query = ad.AnnData(study.X[:50], var=study.var[[]], obsm={"X_pca": study.obsm["X_pca"][:50]})
    with pytest.warns(UserWarning, match="unchecked.*already scaled"):
        np.testing.assert_array_equal(projected(query, reference).obsm["X_gsne"], study.obsm["X_gsne"][:50])


def test_cells_of_the_study_itself_need_no_genes(reference, study):
    part = study[::4].copy()
    del part.raw
    np.testing.assert_array_equal(projected(part, reference).obsm["X_gsne"], study.obsm["X_gsne"][::4])


@pytest.mark.parametrize("batch_effect", [0, 0.4])
@pytest.mark.parametrize("sizes", [[100, 100, 100, 40, 60], [25, 25, 25, 100, 400]], ids=["few", "most"])
def test_new_types_are_novel_and_named_by_their_genes(reference, sizes, batch_effect, tmp_path):
    with pytest.warns(UserWarning, match="unlike any.*largest group expresses g[89]"):
        found = projected(simulated(sizes, 1, batch_effect), reference)
    found = saved_and_read(found, tmp_path, "h5ad")
    is_new = found.obs["type"].isin(["3", "4"])
    np.testing.assert_array_equal(found.obs["gsne_novel"], is_new)
    np.testing.assert_array_equal(found.obs["found"].isna(), is_new)
    for group, kind in {"1": 4, "2": 3}.items():
        np.testing.assert_array_equal(found.obs["gsne_novel_group"] == group, found.obs["type"] == str(kind))
        n_cells, genes = found.uns["gsne"]["novel_groups"].loc[group]
        assert (n_cells, {int(gene[1:]) // N_MARKERS for gene in genes.split(", ")}) == (sizes[kind], {kind})


def test_a_wholly_new_query_is_novel_and_one_of_a_known_type_is_not(reference):
    with pytest.warns(UserWarning, match="80 of 80 cells"):
        projected(simulated([0, 0, 0, 80, 0], 1), reference)
    for sizes in ([80, 0, 0, 0, 0], [1, 0, 0, 0, 0], [4, 4, 4, 0, 0]):
        assert not projected(simulated(sizes, 1), reference).obs["gsne_novel"].any()


def test_a_cells_place_and_vote_do_not_depend_on_its_company_or_its_container(reference, tmp_path):
    query = simulated([30, 30, 30, 0, 0], 1)
    together = projected(query, reference)
    query.write_h5ad(tmp_path / "query.h5ad")
    lazy = ad.AnnData(da.from_array(query.X.toarray().astype(float), (25, 150)), query.obs, query.var)
    for other, rows in [
        (query[[70, 3]], [70, 3]),
        (lazy, slice(None)),
        (ad.read_h5ad(tmp_path / "query.h5ad", "r"), slice(None)),
    ]:
        found = projected(other, reference)
        for key in ("X_gsne", "found_shares"):
            np.testing.assert_array_equal(found.obsm[key], np.asarray(together.obsm[key])[rows])


def test_a_corrected_space_is_brought_by_the_query_and_its_genes_still_tell_novelty(study):
    corrected, query = study.copy(), simulated([60, 60, 60, 40, 0], 1)
    corrected.obsm["X_scVI"] = corrected.obsm["X_pca"][:, :6] * 2
    with pytest.warns(UserWarning, match="a query has to bring.*X_scVI"):
        made = scgsne.pp.make_reference(corrected, basis="umap", use_rep="X_scVI", obs={"type": "found"})
    with pytest.raises(InputError, match="that method's own way"):
        projected(query, made)
    query.obsm["X_scVI"] = scgsne.pp.project_pca(query, study, copy=True).obsm["X_pca"][:, :6] * 2
    with pytest.warns(UserWarning, match="40 of 220 cells.*expresses g[67]"):
        projected(query, made)


def test_landmarks_alone_are_published(study):
    fitted = scgsne.tl.gsne(study, n_landmarks=200, n_iter=20, copy=True)
    made, query = scgsne.pp.make_reference(fitted), simulated([5, 5, 5, 0, 0], 1)
    assert made.n_obs == 200
    ours, theirs = (scgsne.tl.project(query, each, copy=True).obsm["X_gsne"] for each in (made, fitted))
    np.testing.assert_array_equal(ours, theirs)


def test_lines_that_another_run_lacks_are_novel():
    counts = real_data("mixology")
    del counts.obsm["X_pca"]
    study = prepared(counts[counts.obs["batch"] == "celseq2"], 2000, 50)
    made = scgsne.pp.make_reference(study, basis="umap", obs={"label": "found"})
    with pytest.warns(UserWarning, match="unlike any"):
        found = projected(counts[counts.obs["batch"] == "celseq2_5cl"], made).obs
    is_new = found["label"].isin(["A549", "H838"])
    assert found["umap_novel"][is_new].mean() > 0.95
    assert found["umap_novel"][~is_new].mean() < 0.05
    assert not projected(counts[counts.obs["batch"] == "dropseq"], made).obs["umap_novel"].any()


def _of_donors(donors, batch, withheld=None):
    counts = real_data("kang_donors")
    obs = counts.obs
    chosen = obs["donor"].cat.codes.isin(donors) & (obs["batch"] == batch) & (obs["label"] != withheld)
    return ad.AnnData(counts.X, obs, counts.var)[chosen].copy()


@pytest.mark.filterwarnings("ignore:.*unlike any")
def test_nk_cells_of_other_donors_are_novel_beside_cytotoxic_t_cells():
    study = prepared(_of_donors([0, 2, 4, 6], "ctrl", "NK cells"), 1000, 50)
    made = scgsne.pp.make_reference(study, basis="umap", obs={"label": "found"})
    found = projected(_of_donors([1, 3, 5, 7], "ctrl"), made).obs
    is_new = found["label"] == "NK cells"
    assert found["umap_novel"][is_new].mean() > 0.85
    assert found["umap_novel"][~is_new].mean() < 0.03

    treated = projected(_of_donors(range(4), "stim"), made).obs
    assert treated["umap_novel"][treated["label"].isin(["B cells", "CD4 T cells"])].mean() < 0.05


@pytest.mark.parametrize("fault", ["a gene of one sex", "shallow cells"])
def test_one_gene_or_a_low_depth_makes_no_new_type(reference, fault):
    query, rng = simulated([200, 200, 200, 0, 0], 1), np.random.default_rng(0)
    counts = query.X.toarray()
    if fault == "shallow cells":
        counts[::4] = rng.binomial(counts[::4].astype(int), 0.25)
    else:
        counts[::2, 4 * N_MARKERS] = rng.poisson(10, 300)
    query.X = counts
    assert projected(query, reference).obs["gsne_novel"].mean() < 0.02


def test_a_rare_known_type_is_not_novel():
    made = scgsne.pp.make_reference(prepared(simulated([1500, 1500, 12, 0, 0])), basis="umap", obs={"type": "found"})
    found = projected(simulated([100, 100, 40, 0, 0], 1), made).obs
    np.testing.assert_array_equal(found["found"].astype(str), found["type"].astype(str))


@pytest.mark.parametrize("n_cells", [1, 30])
def test_copies_of_known_cells_are_not_novel(reference, n_cells):
    query = ad.concat([simulated([10, 10, 10, 0, 0], 1)[:n_cells]] * 30, index_unique="-")
    assert not projected(query, reference).obs["gsne_novel"].any()


def test_a_study_whose_pca_cannot_be_repeated_gives_no_recipe(pbmc):
    with pytest.warns(UserWarning, match="a query has to bring"):
        made = scgsne.pp.make_reference(pbmc, basis="umap")
    assert "recipe" not in made.uns["reference"]
