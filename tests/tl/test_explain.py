import anndata as ad
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

import scgsne
from scgsne import InputError
from scgsne._adata.read.colors import GeneSource
from scgsne._adata.read.selection import expression_reader, read_selection
from scgsne._evaluation.explanation import Explanation
from scgsne._evaluation.support import support_of
from scgsne._evaluation.survey import Survey

from ..helpers import untouched


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def judge(workers):
    """The evidence on arrays, without the ten new maps."""
    return lambda points, cells, versus=None, **inputs: Explanation.of(
        Survey(points, workers), cells, versus, 0, **inputs
    )


def in_noise(points, rng, noise=1.0):
    return np.pad(points, ((0, 0), (0, 20 - points.shape[1]))) + rng.normal(0, noise, (len(points), 20))


def three_types(seed=0, size=100):
    """Types a, b and c, far apart, with counts in which gene 0 marks a and gene 1 marks b."""
    rng, kind = np.random.default_rng(seed), np.arange(3 * size) // size
    points = in_noise(np.array([[0, 0], [10, 0], [0, 30]])[kind], rng)
    counts = rng.poisson((3 + 20 * np.eye(3, 12)[kind]) * rng.uniform(0.5, 2, (3 * size, 1)))
    adata = ad.AnnData(
        sparse.csr_matrix(counts, dtype=np.float32), obsm={"X_pca": points, "X_map": points[:, :2].copy()}
    )
    adata.obs_names, adata.var_names = [f"cell {n}" for n in range(3 * size)], [f"$gene_{n}$" for n in range(12)]
    adata.obs = adata.obs.assign(
        type=np.array(list("abc"))[kind], number=kind, donor=rng.choice(list("wxyz"), 3 * size)
    )
    return adata


GAPLESS = {
    "cloud": lambda rng: rng.normal(size=(800, 40)),
    "long cloud": lambda rng: rng.normal(size=(800, 10)) * 0.6 ** np.arange(10),
    "line": lambda rng: in_noise(rng.uniform(0, 200, (800, 1)), rng),
    "horseshoe": lambda rng: in_noise(30 * np.sin(rng.uniform(0, 4.5, (800, 1)) + np.array([0, np.pi / 2])), rng),
    "copies": lambda rng: np.repeat(rng.normal(size=(100, 10)), 20, axis=0),
    "few cells in many columns": lambda rng: rng.normal(size=(60, 500)),
}


@pytest.mark.parametrize("name", GAPLESS)
def test_no_cut_through_gapless_data_is_distinct(name, judge):
    points = GAPLESS[name](np.random.default_rng(0))
    along, clusters = points[:, 0], KMeans(3, n_init=1, random_state=0).fit_predict(points)
    low, middle, high = np.quantile(along, [0.25, 0.5, 0.75])
    cuts = [(along > middle, along <= middle), (along > high, along < low), (along > high, None)]
    cuts += [(clusters == 0, clusters == 1), (clusters == 2, None)]
    verdicts = [judge(points, *cut).verdict for cut in cuts]
    assert "distinct" not in verdicts
    assert verdicts.count("continuous") >= 3


@pytest.mark.parametrize("distance", [2, 4, 5])
def test_the_floor_is_that_of_two_gaussians(distance, judge):
    rng, is_far = np.random.default_rng(0), np.arange(4000) % 2 == 1
    answer = judge(in_noise(distance * is_far[:, None], rng), is_far, ~is_far)
    along = np.linspace(0, distance, 201) / np.hypot(1, 0.26)  # as the kernel widens them
    density = np.exp(-(along**2) / 2) + np.exp(-((along - along[-1]) ** 2) / 2)
    assert answer.floor == pytest.approx(density[100] / density.max(), abs=0.08)
    assert answer.verdict == ("continuous" if distance == 2 else "distinct")


@pytest.mark.parametrize(("n_rare", "n_dimensions"), [(12, 20), (40, 20), (40, 2)])
def test_a_rare_type_between_two_others_is_distinct(n_rare, n_dimensions, judge):
    centres = np.repeat([0, -15, 15], [n_rare, 700, 700])
    points = in_noise(centres[:, None], np.random.default_rng(0))[:, :n_dimensions]
    assert judge(points, centres == 0).verdict == judge(points, centres == 0, centres != 0).verdict == "distinct"


def test_a_few_diffuse_cells_are_not_called_continuous(judge, pbmc):
    assert judge(pbmc.obsm["X_pca"], (pbmc.obs["bulk_labels"] == "CD34+").to_numpy()).verdict != "continuous"


def test_a_few_wrong_labels_hide_no_valley_and_random_ones_show_none(judge):
    adata, rng = three_types(size=300), np.random.default_rng(0)
    chosen = (adata.obs["type"] == "a").to_numpy() ^ (rng.random(900) < 0.05)
    assert judge(adata.obsm["X_pca"], chosen).verdict == "distinct"
    assert {judge(adata.obsm["X_pca"], rng.random(900) < share).verdict for share in (0.02, 0.3)} == {"continuous"}


def test_the_map_agrees_only_if_it_draws_what_the_data_have(judge):
    adata = three_types(size=300)
    points, true = adata.obsm["X_pca"], adata.obsm["X_map"]
    a, b = ((adata.obs["type"] == name).to_numpy() for name in "ab")
    half, bridged = a & (points[:, 1] > 0), true.copy()
    bridged[270:330] = np.linspace([1, 0], [9, 0], 60)
    stacked, torn = true - b[:, None] * [10, 0], true - half[:, None] * [12, 0]
    assert [judge(points, a, b, embedding=drawn).map_agrees for drawn in (true, bridged, stacked)] == [
        True,
        False,
        False,
    ]
    assert "false bridge" in str(judge(points, a, embedding=bridged))
    assert [judge(points, half, a & ~half, embedding=drawn).map_agrees for drawn in (true, torn)] == [True, False]


def test_only_columns_that_account_for_a_split_are_named(judge):
    adata, rng = three_types(size=300), np.random.default_rng(0)
    points, kind, donor = adata.obsm["X_pca"], adata.obs["type"].to_numpy(), adata.obs["donor"].to_numpy()
    shifted, depth = (kind == "a") & (donor == "x"), rng.normal(size=900)
    points[shifted, 5] += 10
    points[kind == "c", 6] += 3 * depth[kind == "c"]
    columns = {
        "donor": pd.Categorical(donor),
        "barcode": pd.Categorical(np.arange(900)),
        "depth": np.where(rng.random(900) < 0.1, np.nan, depth),
        "size": rng.normal(size=900) + 1.5 * (kind == "b"),  # differs by type, and causes nothing
        "constant": np.ones(900),
    }
    answers = [
        judge(points, chosen, columns=columns, sample_key="donor")
        for chosen in (shifted, kind == "b", (kind == "c") & (points[:, 6] > 0))
    ]
    assert [answer.confounded_by for answer in answers] == [["donor"], [], ["depth"]]
    assert "one of the 4 samples, 'x'" in str(answers[0])
    assert "seen in 4 of 4 samples" in str(answers[1])


def test_support_keeps_a_small_feature_and_invents_none(workers):
    rng = np.random.default_rng(0)
    points, sizes = rng.normal(size=(40_000, 2)), []
    rare, patch = np.arange(40_000) < 30, np.linalg.norm(points - 0.7, axis=1) < 0.05
    points[rare] = 0.2 * points[rare] + 7

    def as_it_is(some, seed):
        sizes.append(len(some))
        return some

    features = [(rare, ~rare), (patch, (np.linalg.norm(points - 0.7, axis=1) < 0.2) & ~patch)]
    assert [support_of(Survey(points, workers), *feature, as_it_is, 0) for feature in features] == [10, 0]
    assert len(set(sizes)) > 1
    assert max(sizes) < 5300


@pytest.fixture(scope="module")
def explained():
    adata = three_types()
    adata.obsm["X_before"] = np.random.default_rng(0).normal(size=(300, 5))
    with untouched(adata):
        options = {"sample_key": "donor", "covariates": "number", "uncorrected": "before", "use_rep": "X_pca"}
        return adata, scgsne.tl.explain(adata, ("type", "a"), ("number", 1), **options)


def test_the_whole_answer(explained):
    adata, answer = explained
    assert (answer.verdict, answer.map_agrees, answer.support) == ("distinct", True, 10)
    assert (answer.confounded_by, answer.uncorrected) == (["number"], "continuous")
    assert answer.samples["cells"].to_dict() == adata.obs["donor"][:100].value_counts().to_dict()
    assert str(answer).startswith("In the data, the 100 cells of 'a' are distinct from the 100 cells of '1'.\n")
    assert "integration may have made the split" in str(answer)

    shares = adata.X.toarray()[:200] / adata.X.toarray()[:200].sum(axis=1, keepdims=True)
    expected = pd.Series([roc_auc_score(answer.cells[:200], gene) for gene in shares.T], adata.var_names)
    np.testing.assert_allclose(answer.genes["auc"], expected[answer.genes.index], atol=0.01)
    assert (answer.genes.index[0], answer.genes["auc"].idxmin()) == ("$gene_0$", "$gene_1$")


def test_the_plot(explained, judge):
    adata, answer = explained
    axes = scgsne.pl.explain(answer, show=False)
    axes[0].figure.canvas.draw()  # fails if `$gene_0$` is read as mathematics
    assert [ax.get_title() for ax in axes] == ["The map 'map' agrees", "In the data: distinct", "Samples", "Genes"]
    assert sum(bar.get_height() for bar in axes[1].patches) == pytest.approx(200, abs=4)
    assert "$gene_0$" in [text.get_text() for text in axes[3].findobj(Text)]
    solid = judge(adata.obsm["X_pca"], np.arange(300) < 30, embedding=adata.obsm["X_pca"][:, :3])
    assert [ax.name for ax in scgsne.pl.explain(solid, show=False)] == ["3d", "rectilinear"]
    with pytest.raises(InputError, match=r"what `scgsne\.tl\.explain` returned"):
        scgsne.pl.explain(adata)


def test_every_form_of_a_selection_gives_the_same_cells():
    adata = three_types()
    adata.obs["chosen"] = mask = adata.obs["type"] != "c"
    names = adata.obs_names[mask]
    forms = [mask, mask[::-1], mask.to_numpy(), list(mask), mask.astype("boolean"), "chosen", ("chosen", True)]
    for form in [
        *forms,
        names,
        list(names[::-1]),
        tuple(names),
        set(names),
        ("type", ["a", "b"]),
        ("number", ("0", 1)),
    ]:
        np.testing.assert_array_equal(read_selection(adata, form, "cells", 10)[0], mask)


def test_genes_are_read_as_people_store_them(tmp_path):
    adata, rows = three_types(), np.arange(5, 300, 7)
    expected = expression_reader(adata, GeneSource())(rows)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    with_raw = adata.copy()
    with_raw.raw, with_raw.layers["counts"] = adata, adata.X.toarray().astype(int)
    with_raw.X = -with_raw.X
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for holder, genes in [
        (backed, GeneSource()),
        (with_raw[:, :3], GeneSource()),
        (with_raw, GeneSource(layer="counts")),
    ]:
        pd.testing.assert_frame_equal(expression_reader(holder, genes)(rows), expected, check_column_type=False)
    adata.var["symbol"] = [None, *"BCDEFGHIJKL"]
    assert list(expression_reader(adata, GeneSource("symbol"))(rows))[:2] == ["$gene_0$", "B"]
    assert expression_reader(ad.AnnData(obsm={"X_pca": adata.obsm["X_pca"]}), GeneSource()) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": np.zeros(300, bool)}, "`cells` selects no cells"),
        ({"cells": []}, "`cells` selects no cells"),
        ({"versus": np.arange(300) > 290}, "`versus` selects 9 cells, and at least 10"),
        ({"versus": ("type", ["a", "b"])}, "overlap in 100 cells"),
        ({"cells": np.arange(300) > 2}, "leaves 3 other cells"),
        ({"cells": ("absent", "a")}, "'absent' is not in `adata.obs`"),
        ({"cells": ("type", "z")}, "No cell has the value 'z'.*'a', 'b', 'c'"),
        ({"cells": ["type", "a"]}, "no cell's, such as 'type'"),
        ({"cells": np.arange(50)}, "For row numbers"),
        ({"cells": np.ones(20, bool)}, "one for each of 300 cells"),
        ({"cells": None}, "must be a boolean array"),
        ({"sample_key": "absent"}, "'absent' is not in"),
        ({"covariates": ["donor", "absent"]}, "'absent' is not in"),
        ({"uncorrected": "absent"}, "'absent' is not in"),
        ({"uncorrected": "X_pca", "use_rep": "X_pca"}, "the data themselves"),
        ({"basis": "absent"}, "'absent' is not in"),
        ({"layer": "absent"}, "'absent' is not in"),
    ],
)
def test_refusals(options, message):
    adata = three_types()
    with untouched(adata), pytest.raises(InputError, match=message):
        scgsne.tl.explain(adata, **({"cells": ("type", "a")} | options))
