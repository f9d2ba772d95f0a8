"""What goes into the file. test_page.py opens it in a browser."""

import html
import json
import re
import sys
import zlib
from base64 import b64decode
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import scgsne
from scgsne._adata.read import harmless
from scgsne._adata.read.colors import Coloring
from scgsne._evaluation import survey
from scgsne._report import cells, evidence, features
from scgsne._report.methods import map_methods

from ..helpers import clusters, saved_and_read, untouched
from .conftest import names, study


def report(adata, path=None, **options):
    bases = ["good", "bad"] if "X_good" in adata.obsm else None
    return scgsne.pl.report(adata, path, **{"use_rep": "X_pca", "bases": bases} | options)


def section(page, name):
    markup = re.search(rf'<section id="{name}".*?</section>', page.html, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def readable(page):
    """The page without its packed bytes, in which any short word turns up by chance."""
    return re.sub(r"[A-Za-z0-9+/]{60,}", "", page.html)


def payload(page):
    return json.loads(re.search(r'<script id="cells" type="application/json">(.*?)</script>', page.html)[1])


def unpacked(packed):
    planes = np.frombuffer(zlib.decompress(b64decode(packed["bytes"])), np.uint8).reshape(packed["width"], -1)
    steps = 256.0 ** np.arange(len(planes)) @ planes
    is_far = steps > packed["top"]
    values = np.where(steps > 0, packed["low"] + (steps - 1) * packed["step"], np.nan)
    values[is_far] = np.take(packed["far"], (steps[is_far] - packed["top"] - 1).astype(int))
    return values


@pytest.fixture
def computed(monkeypatch):
    """The names of the checks that run. The slow two are made quick."""
    calls = []

    def spy(owner, name, label):
        run = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **more: calls.append(label) or run(*given, **more))

    spy(evidence.MapCheck, "run", "check")
    spy(evidence.LoopReport, "run", "loops")
    spy(evidence.Judge, "verdicts", "topology")
    monkeypatch.setattr(evidence, "_RESAMPLES", 3)
    monkeypatch.setattr(evidence.SamplingPlan.__init__, "__defaults__", (2, 20, 1, "nearest", 0, "auto"))
    return calls


def test_missing_checks_are_computed_on_one_search_and_nothing_is_stored(computed, tmp_path, monkeypatch):
    adata, searched, find = study(), [], survey.nearest_cells
    monkeypatch.setattr(
        survey, "nearest_cells", lambda x, *more, **how: searched.append(len(x)) or find(x, *more, **how)
    )
    with untouched(adata):
        page = report(adata, tmp_path / "report.html", bases=["good", "bad"])
    assert sorted(computed) == ["check", "check", "loops", "topology"]
    assert searched.count(adata.n_obs) == 1  # to confirm a loop, half of the cells are searched too
    assert page.path.read_text("utf-8") == page.html
    good, bad = section(page, "verdict").split(" bad ")
    assert "Do not" not in good
    assert "closes loop 1" in good
    assert all(fault in bad for fault in ["every island as a subtype", "“B” and “C” touch on", "not close loop 1"])


def test_fresh_checks_are_used_after_saving_too(checked, computed, tmp_path):
    page = report(saved_and_read(checked, tmp_path, "h5ad"), bases=["bad", "X_good"])
    assert computed == []
    means = checked.uns["topology"]["summary"].loc[["bad", "good", "random"], "trustworthiness"]
    assert re.findall(r"(-?[\d.]+) ± [\d.]+", section(page, "scores"))[:3] == [f"{mean:.3f}" for mean in means]
    assert "3 samples of 30" in section(page, "methods")


def test_a_check_by_its_own_clusters_is_used_too(few, computed):
    scgsne.tl.check_map(few, "umap", random_state=1)
    computed.clear()
    groups = payload(scgsne.pl.report(few))["colorings"][0]
    assert "check" not in computed
    np.testing.assert_array_equal(unpacked(groups["values"][0]), few.uns["umap_check"]["clusters"].codes)


def swap_two_labels(adata):
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"A": "B", "B": "A"})
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.reorder_categories(["cycling", "A", "B", "C"])


@pytest.mark.parametrize(
    ("change", "again"),
    [
        (lambda adata: adata.obsm["X_bad"].__imul__(2), ["check", "loops", "topology"]),
        (lambda adata: adata.obsm["X_pca"].__imul__(2), ["check", "check", "loops", "topology"]),
        (swap_two_labels, ["check", "check"]),
        (lambda adata: adata.obs.pop("bad_local"), ["check"]),
        (lambda adata: adata.obs.pop("bad_island"), ["check"]),
        (lambda adata: adata.obs.__setitem__("bad_island", "island1"), ["check"]),
        (lambda adata: adata.obs.pop("loop1_angle"), ["loops"]),
        (lambda adata: adata.uns["topology"].update(scgsne_version="0.1.0"), ["topology"]),
        (lambda adata: scgsne.tl.check_map(adata, "bad", use_rep="X_pca", n_pcs=4, groupby="cell_type"), ["check"]),
    ],
)
def test_a_check_that_no_longer_holds_is_computed_again(checked, computed, change, again):
    change(checked)
    computed.clear()
    report(checked)
    assert sorted(computed) == again


def test_a_handful_of_cells_gets_a_report(few, monkeypatch):
    monkeypatch.setattr(features, "GSNE", scgsne.GSNE)
    assert "5 cells" in report(few[:5]).html


def test_a_map_of_noise_gets_no_approval(checked, computed):
    checked.obsm["X_noise"] = np.random.default_rng(0).normal(size=(700, 2))
    page = report(checked, bases="noise")
    assert "Do not trust where a cell lies" in section(page, "verdict")
    assert 'aria-label="yes"' not in page.html


def cards(page, kind):
    return [card for card in payload(page)["findings"] if card["kind"] == kind]


def test_no_tick_stands_beside_a_false_island_or_bridge(checked, computed):
    checked.obsm["X_bad"][600:] += [3.5, 0]  # from on top of B to its rim
    page = report(checked, bases="bad")
    assert 'aria-label="yes"' not in page.html
    assert {(card["title"][-3:], card["mark"]) for card in cards(page, "0-islands")} == {(": A", "no")}
    (bridge,) = cards(page, "0-bridges")
    types = checked.obs["cell_type"].iloc[bridge["cells"]].value_counts()
    assert set(types.index[types > 0]) == {"B", "C"}
    assert len(bridge["cells"]) < 0.5 * 250  # those that touch, and not the two groups
    (around,) = (card for card in cards(page, "0-real") if card["title"].endswith(": B, C"))
    assert (around["mark"], "not one piece" in around["note"]) == ("partly", True)


def test_types_on_top_of_each_other_do_not_lie_among_their_own_kind(checked, computed):
    checked.obsm["X_good"][300:450] += [0, -16]
    verdict = section(report(checked, bases="good"), "verdict")
    assert "own kind" not in verdict
    assert "lie among cells that the data keep apart" in verdict


def test_recall_earns_no_verdict_and_no_rank(checked):
    before = report(checked)
    checked.uns["topology"]["summary"].loc[["good", "bad"], "recall"] = [0.01, 0.99]
    after = report(checked)
    assert section(after, "verdict") == section(before, "verdict")
    assert '<td class="">0.990' in after.html


def test_support_on_real_new_maps_parts_the_true_from_the_false(checked, monkeypatch):
    monkeypatch.setattr(features, "GSNE", scgsne.GSNE)
    page = report(checked, bases="bad")
    support = {
        kind: [
            int(re.search(r"on (\d+) of 10 new", dict(card["facts"])["Support"])[1])
            for card in cards(page, kind)
            if "island" in card or kind == "0-bridges"
        ]
        for kind in ("0-real", "0-islands", "0-bridges")
    }
    assert min(support["0-real"]) >= 9
    assert max(support["0-islands"] + support["0-bridges"]) <= 3
    assert "support was counted on 10 g-SNE maps" in section(page, "methods")


def test_what_the_new_maps_hardly_draw_is_called_untested_and_not_unsupported(checked, monkeypatch):
    monkeypatch.setattr(features, "MAP_CELLS", 30)
    assert dict(cards(report(checked, bases="good"), "0-real")[3]["facts"])["Support"].startswith(
        "It is too small to test"
    )


def test_genes_are_on_the_cards_only_when_they_are_asked_for(checked, few):
    checked.X = np.column_stack([checked.X[:, 0] + 0.5, np.random.default_rng(0).random(700)])
    assert "CD3E" not in readable(report(checked, bases="good"))
    page = report(checked, bases="good", genes=True)
    (of_b,) = (card for card in cards(page, "0-real") if card["title"].endswith(": B"))
    assert of_b["facts"][-1] == ["Genes, against its surroundings", "More CD3E."]
    assert "names of the genes" in section(page, "holds")
    with pytest.raises(scgsne.InputError, match="genes=True needs expression"):
        report(few, genes=True)


def test_samples_are_on_the_cards_only_when_they_are_named(checked):
    checked.obs["donor"] = np.where(checked.obs["cell_type"] == "C", "Ann Smith", checked.obs["batch"])
    scgsne.tl.check_map(checked, "good", groupby="cell_type", use_rep="X_pca", sample_key="donor")
    assert not any(text in readable(report(checked, bases="good")) for text in ["Ann Smith", "Samples"])
    page = report(checked, bases="good", sample_key="donor")
    assert [dict(card["facts"])["Samples"] for card in cards(page, "0-real") if "island" in card] == [
        *["It is seen in 2 of 3 samples."] * 3,
        "It comes almost wholly from one of 3 samples, “Ann Smith”.",
    ]
    assert "Of 4 islands, 1 is from one sample" in section(page, "verdict")
    assert "samples by donor" in section(page, "holds")
    assert "donor" not in [coloring["name"] for coloring in payload(page)["colorings"]]


def test_it_holds_only_what_was_asked_for_and_says_so(checked):
    page = report(checked, color=["batch", "CD3E"])
    assert not any(text in page.html for text in ["patient", "a secret", "UNASKED"])
    assert "annotations: cell_type and batch. Each cell's value of these genes: CD3E." in section(page, "holds")
    groups, _, gene = payload(page)["colorings"][:3]
    assert groups["colors"] == checked.uns["cell_type_colors"]
    np.testing.assert_array_equal(unpacked(gene["values"][0]), checked.X[:, 0])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("fine_values", "error"), [(2**20, 0.001), (100, 0.02)])
def test_the_packed_data_keep_the_distances(few, monkeypatch, scale, fine_values, error):
    monkeypatch.setattr(cells, "_FINE_VALUES", fine_values)
    few.obsm["X_pca"] = few.obsm["X_pca"].astype(float) * scale
    held = payload(report(few))
    true, data = pdist(few.obsm["X_pca"]), np.transpose([unpacked(column) for column in held["data"]])
    assert np.abs(pdist(data) - true).max() < error * np.quantile(true, 14 / 39) * 2
    ratios = pdist(np.transpose([unpacked(axis) for axis in held["maps"][0]["axes"]])) / pdist(few.obsm["X_umap"])
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


def test_wide_data_are_cut_to_their_first_components_and_it_says_so(few, monkeypatch):
    monkeypatch.setattr(cells, "_FINE_VALUES", 100)
    monkeypatch.setattr(cells, "_LEAST_COLUMNS", 5)
    few.obsm["X_pca"] = points = clusters(40, 60)
    variances = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) ** 2
    assert f"hold {variances[:5].sum() / variances.sum():.1%} of" in section(report(few), "distances")


def test_a_sample_keeps_the_rare_groups_and_says_so(checked):
    checked.obs["clone"] = ["rare"] * 3 + ["common"] * 697
    page = report(checked, color="clone", max_cells=100)
    held = json.loads(zlib.decompress(b64decode(payload(page)["names"])))
    assert len(set(held)) == 100
    assert held[:3] == ["cell 0", "cell 1", "cell 2"]
    assert "A sample of 100 of the 700 cells" in section(page, "maps")


def test_with_no_options_it_takes_only_maps_that_something_vouches_for(few):
    flat = few.obsm["X_umap"]
    few.obsm.update({"X_umap_3d": few.obsm["X_pca"][:, :3], "X_tsne": np.full((40, 2), np.nan)})
    few.obsm.update(dict.fromkeys(["clinical", "velocity_umap", "X_umap_velocity", "X_spatial", "HTO"], flat))
    few.obsm.update({"mine": flat, "harmony.umap": flat})
    few.uns.update({"mine": {"params": {"a": 0.58, "b": 1.33}}, "clinical": {"params": {"year": 2020}}})
    page = scgsne.pl.report(few)
    assert [entry["name"] for entry in payload(page)["maps"]] == ["UMAP", "mine", "harmony.umap"]
    assert "Not shown: umap_3d and tsne" in section(page, "verdict")
    assert not any(key in readable(page) for key in ["clinical", "velocity", "X_spatial", "HTO"])
    assert "bases=" in section(page, "holds")
    few.obsm = {"X_pca": few.obsm["X_pca"], "clinical": flat}
    with pytest.raises(scgsne.InputError, match=r"no map.*`bases`.*clinical"):
        scgsne.pl.report(few)


@pytest.mark.parametrize(
    ("columns", "taken"),
    [
        (["ethnic_group", "blood_type", "patient_label", "label", "cluster_of_patient", "cell_type_donor"], None),
        (["cell_type_ontology_term_id", "leiden", "author_cell_type", "Cell Type"], "Cell Type"),
        (["disease_class", "leiden_0.5", "celltype.l2"], "celltype.l2"),
        (["annotator", "RNA_snn_res.0.8", "rna:leiden"], "rna:leiden"),
    ],
)
def test_unasked_it_takes_only_a_column_with_a_conventional_name(columns, taken):
    assert harmless.usual_groups(pd.DataFrame(dict.fromkeys(columns, ("a", "b"))), {}) == taken


def test_to_check_a_map_by_a_column_is_not_to_share_it(few):
    few.obs["patient"] = ["Ann Smith", "Bob Jones"] * 20
    scgsne.tl.check_map(few, "umap", groupby="patient")
    assert not any(text in readable(scgsne.pl.report(few)) for text in ["patient", "Ann Smith"])


@pytest.mark.parametrize(
    ("pattern", "option", "is_held"),
    [
        ("AAACCTGAGAAACCAT-{}", None, True),
        ("AAACCTGAGAAACCAT-MH91798{}", None, False),
        ("smith_{}", None, False),
        ("smith_{}", True, True),
        ("{}", False, False),
    ],
)
def test_names_that_may_tell_the_donor_go_in_only_when_asked_for(few, pattern, option, is_held):
    few.obs_names = [pattern.format(number) for number in range(40)]
    page = scgsne.pl.report(few, cell_names=option)
    assert (f"The {'names' if is_held else 'row numbers'} of 40 cells") in section(page, "holds")
    if is_held:
        assert json.loads(zlib.decompress(b64decode(payload(page)["names"]))) == list(few.obs_names)
    else:
        assert payload(page)["names"] is None
        np.testing.assert_array_equal(unpacked(payload(page)["rows"]).cumsum(), np.arange(40))


def test_only_warnings_about_the_maps_reach_the_reader(few):
    adata = ad.AnnData(clusters(40, 60), obsm={"X_umap": few.obsm["X_umap"], "genotypes": few.obsm["X_pca"]})
    with pytest.warns(UserWarning, match="genotypes"):
        assert "genotypes" not in readable(scgsne.pl.report(adata))
    scgsne.tl.gsne(few, n_iter=5)
    with pytest.warns(UserWarning, match="unfair"):
        assert "unfair to it" in section(report(few, n_pcs=3), "verdict")


@pytest.mark.parametrize("strays", [[-99999], [1e30], [-1.7e308, 1.7e308], [-999] * 15, [-3.4e38, 1e6, 2e9]])
@pytest.mark.parametrize("usual", [np.linspace(0, 1, 40) ** 2, np.tile([0.25, 0.5, 0.75, 1], 10), np.arange(40) % 7])
def test_outliers_cost_the_other_values_neither_digits_nor_colours(strays, usual):
    values = np.concatenate([strays, usual])
    shown = cells._coloring("score", Coloring(values), np.arange(len(values)))
    np.testing.assert_allclose(unpacked(shown["values"][0]), values, atol=1e-3)
    assert shown["range"] == [usual.min(), usual.max()]


def test_a_gene_that_few_cells_have_keeps_zero_on_its_scale():
    values = np.concatenate([np.zeros(50), [2.01, 2.02, 2.03, 2.04]])
    assert cells._coloring("gene", Coloring(values), np.arange(54))["range"] == [0, 2.04]


def test_one_far_cell_rounds_neither_the_map_nor_the_data_away(few):
    few.obsm["X_pca"] = data = few.obsm["X_pca"].astype(np.float32)
    few.obsm["X_umap"] = flat = few.obsm["X_umap"].astype(np.float32)
    data[0], flat[0] = 1e8, 1e8
    held = payload(report(few))
    np.testing.assert_allclose(pdist(np.transpose([*map(unpacked, held["data"])])[1:]), pdist(data[1:]), rtol=0.01)
    ratios = pdist(np.transpose([*map(unpacked, held["maps"][0]["axes"])])[1:]) / pdist(flat[1:])
    np.testing.assert_allclose(ratios, ratios[0], rtol=0.01)


def test_a_warning_to_the_author_is_on_the_page_too(few, monkeypatch):
    monkeypatch.setitem(sys.modules, "gudhi", None)
    with pytest.warns(UserWarning, match="pip install gudhi"):
        page = report(few)
    assert "A part of the report is left out" in section(page, "verdict")
    assert "not scored" in section(page, "scores")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cells.h5ad", {}, "must end in .html"),
        ("nowhere/report.html", {}, "Cannot write to the folder"),
        ("report.html", {"bases": "solid"}, "2-D maps only"),
        ("report.html", {"bases": "point"}, "X_point"),
        ("report.html", {"bases": []}, "no map"),
        ("report.html", {"bases": "absent"}, "'absent' is not in"),
        ("report.html", {"groupby": "absent"}, "'absent' is not in"),
        ("report.html", {"color": ["absent"]}, "'absent' is not in"),
        ("report.html", {"color": 3}, "must be the name"),
        ("report.html", {"sample_key": "absent"}, "'absent' is not in"),
        ("report.html", {"cell_names": "no"}, "cell_names"),
        ("report.html", {"max_cells": 0}, "max_cells"),
    ],
)
def test_a_mistake_is_refused_before_the_checks(few, computed, tmp_path, name, options, message):
    few.obsm.update({"X_solid": few.obsm["X_pca"][:, :3], "X_point": np.zeros((40, 2))})
    with pytest.raises(scgsne.InputError, match=message):
        report(few, tmp_path / name, **options)
    assert (computed, list(tmp_path.iterdir())) == ([], [])


def test_a_failed_write_leaves_the_old_file(few, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("old")

    def half(draft, text, *_, **__):
        draft.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", half)
    with pytest.raises(OSError, match="No space"):
        report(few, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_views_and_backed_files_give_the_same_page(few, tmp_path):
    few.obs["label"] = pd.Categorical(list("abcde") * 8)
    few.write_h5ad(tmp_path / "cells.h5ad")
    rows = np.random.default_rng(0).permutation(40)[:30]
    expected = report(few[rows].copy()).html
    for whole in (few, ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        assert report(view := whole[rows]).html == expected
        assert view.is_view


@pytest.mark.parametrize(("number", "release", "is_denoised"), [(1, "0.1.0", False), (2, "0.2.0", True)])
def test_the_methods_of_a_stored_map_are_its_releases(computed, number, release, is_denoised):
    adata = ad.read_h5ad(Path(__file__).parents[1] / "data" / f"format_{number}.h5ad")
    text = section(scgsne.pl.report(adata, bases="gsne"), "methods")
    assert f"λ = 5, using scgsne {release}" in text
    assert "perplexity of 7 over each cell's 14 nearest neighbours in the first 4 principal components" in text
    assert ("averaged over their neighbours" in text, "tension" in text) == (is_denoised, is_denoised)
    assert "10.1162/neco_a_01504" in text


@pytest.mark.parametrize(
    ("a", "b", "text"),
    [  # the first three are what umap-learn's `find_ab_params` gives
        (0.5830300203414425, 1.3341669924314914, "min_dist = 0.5 and spread = 1."),
        (1.5769434602697652, 0.8950608778515733, "min_dist = 0.1 and spread = 1."),
        (0.45399356382649175, 0.7904948506767444, "min_dist = 0 and spread = 2.5."),
        (1, 1, "a = 1 and b = 1."),
    ],
)
def test_umaps_methods_give_the_options_behind_what_scanpy_records(a, b, text):
    assert f"{text} The graph that is stored with it has n_neighbors = 15" in map_methods(
        "x", {"params": {"a": a, "b": b}}, None, 15
    )


def test_the_wrong_distances_of_one_group_are_one_finding_in_plain_words():
    sizes = [6, *[30] * 8]
    centres = np.column_stack([np.append(60, np.arange(8) % 3 * 8), np.append(60, np.arange(8) // 3 * 8)])
    data = np.repeat(centres, sizes, axis=0) + np.random.default_rng(0).normal(0, 0.5, (246, 2))
    drawn = data - np.repeat([[44, 44]] + [[0, 0]] * 8, sizes, axis=0)
    obs = pd.DataFrame({"cell_type": np.repeat(list("xabcdefgh"), sizes)}, names(246))
    page = report(ad.AnnData(obs=obs, obsm={"X_pca": data, "X_umap": drawn}))
    assert [card["title"] for card in cards(page, "0-distances")] == ["x, too close to 8 groups"]


def test_the_methods_claim_nothing_that_was_not_done(few):
    scgsne.tl.gsne(few, lam=0, n_iter=5)
    assert "made by t-SNE" in (text := map_methods("x", few.uns["gsne"]))
    assert "long distances" not in text
    query = scgsne.tl.project(few, few, key_added="new", copy=True)
    assert "placed on the fixed g-SNE map" in map_methods("x", query.uns["new"])
    scgsne.tl.gsne(few)
    old = pd.DataFrame(few.obsm["X_gsne"], few.obs_names)[:30]
    scgsne.tl.gsne(few, anchor=old, anchor_weight=2, density=1)
    text = map_methods("x", few.uns["gsne"])
    assert all(words in text for words in ["30 cells were held", "weight 2", "Narayan"])
    assert "[add how it was made]" in map_methods("x", {"params": {"n_neighbors": 3}})
