import io
from itertools import combinations

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib import pyplot as plt
from matplotlib.colors import LogNorm, to_hex
from scipy import sparse

import scgsne
from scgsne import pl

from . import oracle
from .helpers import cells, clusters, saved_and_read

AWKWARD = ["_hidden", "$5 or $6", r"$\broken{$", "CD4_T", "plain"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    adata = cells(clusters(150))
    adata.obs["$x_$"] = pd.Categorical(AWKWARD * 30)
    scgsne.tl.gsne(adata)
    adata.obsm.update(dict.fromkeys(AWKWARD[:2], adata.obsm["X_gsne"]))
    scgsne.tl.compare_topology(adata, n_samples=3, sample_size=40)
    scgsne.tl.sweep_lam(adata, [5], n_samples=3, sample_size=30)
    scgsne.tl.check_map(adata, groupby="$x_$")
    scgsne.tl.find_loops(adata, "gsne", n_resamples=3)
    return saved_and_read(adata, tmp_path_factory.mktemp("pl"), "h5ad")


def drawn_text(ax):
    """The figure as SVG, where text that was read as mathematics is no longer one string."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.get_figure(root=True).savefig(stream := io.StringIO(), format="svg")
    return stream.getvalue()


@pytest.mark.parametrize("legend_loc", ["right margin", "on data"])
def test_gsne_has_equal_axes_and_labels_as_typed(analysed, legend_loc):
    ax = pl.gsne(analysed, color="$x_$", legend_loc=legend_loc, show=False)
    assert ax.get_aspect() == 1
    svg = drawn_text(ax)
    assert all(f">{label}<" in svg for label in [*AWKWARD, "$x_$"])


@pytest.mark.parametrize(("sharex", "sharey"), [(True, True), (True, False), (False, True)])
def test_gsne_on_shared_axes_keeps_its_distances(analysed, sharex, sharey):
    figure, axes = plt.subplots(1, 2, sharex=sharex, sharey=sharey)
    for ax in axes:
        pl.gsne(analysed, ax=ax, show=False)
    figure.canvas.draw()
    for ax in axes:
        width, height = np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)[0]
        assert width == pytest.approx(height, rel=0.01)


@pytest.mark.parametrize("options", [{"show": False}, {"return_fig": True}])
def test_a_log_colour_bar_shows_powers_of_ten(options):
    adata = cells(clusters(50))
    adata.obsm["X_gsne"], adata.obs["$n$"] = adata.obsm["X_pca"][:, :2], np.geomspace(10, 1e4, 50)
    figure = pl.gsne(adata, color="$n$", norm=LogNorm(), **options).get_figure(root=True)
    svg = drawn_text(figure)
    assert ">$n$<" in svg
    assert "mathdefault" in figure.axes[-1].get_yticklabels()[0].get_text()
    assert ">$\\mathdefault" not in svg


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({}, ("g-SNE 1", "g-SNE 2")),
        ({"basis": "gsne_lam5", "components": "2,1"}, ("g-SNE 2", "g-SNE 1")),
        ({"basis": "pca"}, ("PC1", "PC2")),
        ({"basis": "X_pca", "components": "3,11"}, ("PC3", "PC11")),
    ],
)
def test_the_axes_of_our_maps_are_named_g_sne(analysed, options, labels):
    ax = pl.gsne(analysed, show=False, **options)
    assert (ax.get_xlabel(), ax.get_ylabel()) == labels


def test_an_axis_is_named_by_what_lies_under_the_key(analysed):
    adata = analysed.copy()
    scgsne.tl.gsne(adata, key_added="X_umap", n_iter=5)
    assert pl.gsne(adata[::-2], basis="umap", show=False).get_xlabel() == "g-SNE 1"
    adata.obsm["X_umap"] = adata.obsm["X_gsne"] = adata.obsm["X_pca"][:, :2]
    assert [pl.gsne(adata, basis=basis, show=False).get_xlabel() for basis in ("umap", "gsne")] == ["UMAP1", "gsne1"]


def test_a_map_in_three_dimensions(analysed):
    with pytest.raises(scgsne.InputError, match="n_components=3"):
        pl.gsne(analysed, projection="3d")
    solid = analysed.copy()
    del solid.uns["gsne"]
    solid.obsm["X_gsne"] = solid.obsm["X_pca"][:, :3] * [1, 3, 9]
    ax = pl.gsne(solid, color="$x_$", projection="3d", show=False)
    assert all(f">{label}<" in drawn_text(ax) for label in [*AWKWARD, "g-SNE 3"])
    scales = np.ptp([ax.get_xlim(), ax.get_ylim(), ax.get_zlim()], axis=1) / ax.get_box_aspect()
    np.testing.assert_allclose(scales, scales[0])


def atlas(n_cells=3000, n_rare=14):
    """Two large groups, with rare ones crowded in and around the first. The rare cells come first."""
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.repeat(np.arange(n_rare), 8), n_rare + rng.integers(2, size=n_cells - 8 * n_rare)])
    centres = np.vstack([rng.normal(0, 1.2, (n_rare, 2)), [[0, 0], [12, 3]]])
    spread = np.where(codes < n_rare, 0.1, 1.5)[:, None]
    adata = anndata.AnnData(sparse.random(n_cells, 3, 0.5, "csr", random_state=0))
    adata.obsm["X_gsne"] = centres[codes] + spread * rng.normal(size=(n_cells, 2))
    adata.obs["type"] = pd.Categorical.from_codes(codes, [*(f"rare type {code}" for code in range(n_rare)), "A", "B"])
    adata.obs["arm"] = np.where(np.arange(n_cells) % 10 == 0, "treated", "control")
    adata.obs["depth"] = np.arange(n_cells)
    adata.var["symbol"] = ["CD3E", "LYZ", "MS4A1"]
    return adata


@pytest.fixture
def settings(tmp_path):
    before = sc.settings.figdir, sc.settings.autosave
    sc.settings.figdir = tmp_path / "figures"
    with matplotlib.rc_context():
        yield sc.settings
        sc.set_figure_params(scanpy=False)
    sc.settings.figdir, sc.settings.autosave = before


def dot_colors(ax):
    return np.array([to_hex(color) for color in ax.collections[0].get_facecolor()])


@pytest.mark.parametrize(
    "options",
    [{}, {"split_by": "arm"}, {"components": "2,1"}, {"legend_fontsize": 6}, {"mask_obs": np.arange(3000) < 2900}],
)
def test_names_on_data_cover_neither_each_other_nor_rare_cells(options):
    adata = atlas()
    first, again = (
        np.ravel(pl.gsne(adata, color="type", legend_loc="on data", show=False, **options))[0] for _ in range(2)
    )
    first.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in first.texts]
    is_rare = adata.obs["type"].str.startswith("rare") & (adata.obs["arm"] == "control")
    rare = first.transData.transform(adata.obsm["X_gsne"][is_rare][:, :: -1 if "components" in options else 1])
    assert [text.get_text() for text in first.texts] == list(adata.obs["type"].cat.categories)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(box.count_contains(rare) for box in boxes)
    assert [text.get_position() for text in first.texts] == [text.get_position() for text in again.texts]


def test_names_that_cannot_fit_are_counted_and_the_users_text_stays():
    _, ax = plt.subplots(figsize=(2, 2))
    ax.text(0, 0, "mine")
    with pytest.warns(UserWarning, match="no room for the names"):
        pl.gsne(atlas(), color="type", legend_loc="on data", legend_fontsize=20, ax=ax, show=False)
    assert ax.texts[0].get_text() == "mine"


def test_rare_groups_are_on_top_and_common_ones_stay_mixed():
    adata = atlas()
    sizes = np.arange(adata.n_obs) + 1.0
    ax = pl.gsne(adata, color="type", size=sizes, show=False)
    order = ax.collections[0].get_sizes().astype(int) - 1
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), adata.obsm["X_gsne"][order])
    assert set(order[-8 * 14 :]) == set(range(8 * 14))
    assert abs(np.corrcoef(order[: -8 * 14], np.arange(adata.n_obs - 8 * 14))[0, 1]) < 0.06


def test_split_panels_share_axes_and_colours_with_the_other_cells_beneath_in_grey():
    adata = atlas()
    axes = pl.gsne(adata, color=["type", "depth"], split_by="arm", vmax="p50", show=False)
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == ["control", "treated"] * 2
    np.testing.assert_allclose(axes[0].axis(), axes[1].axis())
    palette = np.array(adata.uns["type_colors"])[adata.obs["type"].cat.codes]
    for ax in axes[:2]:
        own = adata.obs["arm"] == ax.get_title()
        assert set(dot_colors(ax)[: (~own).sum()]) == {"#e8e8e8"}
        assert sorted(dot_colors(ax)[(~own).sum() :]) == sorted(palette[own])
    assert [ax.collections[0].get_clim() for ax in axes[2:]] == [(0, 1499.5)] * 2


def test_columns_can_be_named_as_anndatas_accessors_print():
    axes = pl.gsne(atlas(300, 2), color="obs.type", split_by="obs.arm", show=False)
    assert axes[1].get_legend().get_texts()[-1].get_text() == "B"


def test_split_without_a_colour_and_with_too_many_values():
    assert (dot_colors(pl.gsne(atlas(), split_by="arm", show=False)[1]) != "#e8e8e8").sum() == 300
    with pytest.raises(scgsne.InputError, match="3,000 values"):
        pl.gsne(atlas(), split_by="depth")


@pytest.mark.parametrize(
    ("save", "autosave", "name"),
    [
        (True, False, "gsne.pdf"),
        ("_a.png", False, "gsne_a.png"),
        ("_0.5", False, "gsne_0.5.pdf"),
        (None, True, "gsne.pdf"),
    ],
)
def test_save_writes_where_scanpy_would(settings, save, autosave, name):
    settings.autosave = autosave
    pl.gsne(atlas(300, 1), color="type", save=save, show=False)
    assert [path.name for path in settings.figdir.iterdir()] == [name]
    assert not plt.get_fignums()


def test_a_vector_file_of_many_cells_is_small_and_its_names_are_text(settings):
    sc.set_figure_params(scanpy=False, vector_friendly=False)
    pl.gsne(atlas(60_000, 2), color="type", legend_loc="on data", save=".svg", show=False)
    svg = (settings.figdir / "gsne.svg").read_text()
    assert ">rare type 1</text>" in svg
    assert len(svg) < 1_000_000  # dot by dot it would be eight times that


@pytest.mark.parametrize("container", ["backed", "backed view", "view", "lazy"])
def test_every_container_draws_the_same_figure(tmp_path, container):
    whole = atlas(300, 2)
    whole.write_h5ad(tmp_path / "cells.h5ad")
    rows = np.random.default_rng(0).permutation(300)[:200] if "view" in container else None
    read = anndata.experimental.read_lazy if container == "lazy" else lambda path: anndata.read_h5ad(path, backed="r")
    given = whole if container == "view" else read(tmp_path / "cells.h5ad")
    drawn, expected = (
        pl.gsne(adata, color=["type", "arm", "LYZ"], gene_symbols="symbol", show=False)
        for adata in ((given, whole) if rows is None else (given[rows], whole[rows].copy()))
    )
    for one, other in zip(drawn, expected, strict=True):
        np.testing.assert_array_equal(one.collections[0].get_offsets(), other.collections[0].get_offsets())
    np.testing.assert_array_equal(
        np.sort(drawn[2].collections[0].get_array()),
        np.sort(whole.X[slice(None) if rows is None else rows, 1].toarray().ravel()),
    )


def test_genes_come_from_raw_or_a_layer_as_in_scanpy():
    adata = atlas(300, 2)
    adata.raw, adata.layers["thrice"], top = adata.copy(), 3 * adata.X, adata.X[:, 1].max()
    adata.X = 2 * adata.X
    for options, factor in [({}, 1), ({"use_raw": False}, 2), ({"layer": "thrice"}, 3)]:
        ax = pl.gsne(adata, color="1", show=False, **options)
        assert ax.collections[0].get_array().max() == pytest.approx(factor * top)
    with pytest.raises(scgsne.InputError, match="gene_symbols='symbol'"):
        pl.gsne(adata, color="LYZ")


def test_betti_curves(analysed):
    axes = pl.betti_curves(analysed, show=False)
    assert len(axes) == 3
    np.testing.assert_array_equal(axes[1].get_lines()[0].get_ydata(), analysed.uns["topology"]["data"]["betti"][1])
    assert all(f">{label}<" in drawn_text(axes[0]) for label in ["data", "gsne", *AWKWARD[:2]])


def test_persistence_diagram_draws_into_given_axes(analysed):
    _, ax = plt.subplots()
    assert pl.persistence_diagram(analysed, "gsne", sample=1, ax=ax, show=False) is ax
    sample = analysed.uns["topology"]["samples"][1]
    expected = scgsne.topology.persistence_diagrams(analysed.obsm["X_gsne"][sample])[1]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), expected)


def test_lam_sweep(analysed):
    axes = pl.lam_sweep(analysed, color="$x_$", show=False)
    assert len(axes) == 2 + 3
    assert f"λ = {analysed.uns['gsne_sweep']['best_lam']:g}, recommended" in drawn_text(axes[0])


def test_shepard(analysed):
    ax = pl.shepard(analysed, show=False)
    assert ax.collections[0].get_array().sum() == 150 * 149 / 2
    assert f"{oracle.correlation(analysed.obsm['X_pca'], analysed.obsm['X_gsne']):.2f}" in ax.get_title()


@pytest.mark.parametrize("name", sorted(set(pl.__all__) - {"report"}))
def test_showing_returns_nothing(analysed, monkeypatch, name):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(name))
    subject = scgsne.tl.explain(analysed, np.arange(analysed.n_obs) % 5 == 0) if name == "explain" else analysed
    assert getattr(pl, name)(subject) is None
    assert shown == [name]


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        ("gsne", "gsne"),
        ("shepard", "gsne"),
        ("betti_curves", "compare_topology"),
        ("persistence_diagram", "compare_topology"),
        ("lam_sweep", "sweep_lam"),
        ("check_map", "check_map"),
        ("loops", "find_loops"),
    ],
)
def test_a_plot_before_its_tool_names_the_call(points, name, tool):
    with pytest.raises(scgsne.InputError, match=rf"scgsne\.tl\.{tool}\(adata\)"):
        getattr(pl, name)(cells(points))
