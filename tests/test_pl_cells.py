"""What each cell gets from `pl.gsne`: its colour, size and edge, and whether it can be seen."""

import inspect

import anndata
import numpy as np
import pandas as pd
import pytest
from cycler import cycler
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection, PatchCollection, PathCollection
from matplotlib.colors import LogNorm, Normalize, to_hex, to_rgb
from matplotlib.quiver import Quiver
from scipy import sparse
from scipy.spatial import KDTree

import scgsne
from scgsne import _scanpy, pl

N = 120
EACH = np.linspace(0.1, 1, N)
MASK = np.arange(N) % 4 > 0


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def sample():
    rng = np.random.default_rng(0)
    adata = anndata.AnnData(rng.gamma(2, size=(N, 2)) * [1, 5], var=pd.DataFrame({"symbol": ["A", "B"]}, ["g1", "g2"]))
    adata.raw, adata.layers["root"] = adata.copy(), np.sqrt(adata.X)
    adata.X = adata.X**2
    adata.obsm["X_map"], adata.obsm["Delta_map"] = rng.normal(size=(2, N, 3))
    adata.obs["type"] = pd.Categorical(rng.choice(["B", "NK", "T", None], N, p=[0.4, 0.07, 0.48, 0.05]))
    adata.obs["arm"] = pd.Categorical(np.where(np.arange(N) < 90, "ctrl", "stim"))
    adata.obs["score"], adata.obs["flag"] = np.where(MASK, rng.normal(size=N), np.nan), MASK
    adata.obsp["links"] = sparse.random(N, N, 0.002, "csr", random_state=0)
    adata.uns["graph"] = {"connectivities_key": "links", "distances_key": "links", "params": {}}
    return adata


def gsne(adata, **options):
    return pl.gsne(adata, basis="map", **{"show": False} | options)


def layers(ax):
    found = (dots for dots in ax.collections if isinstance(dots, PathCollection | PatchCollection))
    return [dots for dots in found if N in (len(dots.get_offsets()), len(dots.get_paths()))]


def by_cell(dots, points):
    """A row for each cell, found by where its dot lies, of its colour, size, edge width and edge colour."""
    dots.update_scalarmappable()
    is_circle = isinstance(dots, PatchCollection)
    places = [path.vertices[:-2].mean(axis=0) for path in dots.get_paths()] if is_circle else dots.get_offsets()
    sizes = [np.ptp(path.vertices[:, 0]) for path in dots.get_paths()] if is_circle else dots.get_sizes()
    edges = dots.get_edgecolor() if len(dots.get_edgecolor()) else np.zeros((1, 4))
    looks = [dots.get_facecolor(), np.c_[sizes], np.c_[dots.get_linewidth()], edges]
    return np.hstack([np.broadcast_to(look, (N, look.shape[1])) for look in looks])[KDTree(places).query(points)[1]]


def beside_the_cells(ax):
    box = ax.get_legend()
    entries = zip(box.get_texts(), box.legend_handles, strict=True) if box else ()
    return {
        "texts": (ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), ax.axison),
        "legend": [(text.get_text(), text.get_size(), to_hex(dot.get_facecolor()[0])) for text, dot in entries],
        "names": [
            (text.get_text(), text.get_weight(), bool(text.get_path_effects()))
            for text in ax.texts
            if text.get_text() != "NA"
        ],
        "bar": [dots.colorbar.orientation for dots in layers(ax) if dots.colorbar],
        "marker": [dots.get_paths()[0].vertices.tolist() for dots in layers(ax) if isinstance(dots, PathCollection)],
        "edges": [
            (len(lines.get_paths()), *lines.get_linewidth(), *lines.get_color()[0])
            for lines in ax.findobj(LineCollection)
        ],
        "arrows": [(arrows.U.tolist(), arrows.scale) for arrows in ax.findobj(Quiver)],
    }


BOTH = ["type", "g2"]
CALLS = [
    {"size": 20 * EACH, "frameon": False},
    {"color": ["type", "score", "flag"], "na_color": "pink", "title": ["a", "b"], "ncols": 2, "wspace": 1, "hspace": 1},
    {"color": BOTH, "mask_obs": MASK, "vmax": "p90", "sort_order": False, "s": 30, "colorbar_loc": "bottom"},
    {"color": BOTH, "groups": ["NK", "B"], "na_in_legend": False, "legend_loc": "upper left", "use_raw": False},
    {"color": ["A", "B"], "gene_symbols": "symbol", "vmin": [1, "p10"], "vmax": [np.median, 12], "cmap": "Reds"},
    {"color": ["g1", "score"], "layer": "root", "vcenter": [1, 0], "color_map": "RdBu", "colorbar_loc": None},
    {"color": ["g1", "g2"], "norm": [LogNorm(), Normalize(2, 9)], "marker": ["s", "^"]},
    {"color": BOTH, "components": ["2,1", "1,3"], "vmax": [None, None, 4, 8], "palette": "Dark2"},
    {"color": "type", "dimensions": [(2, 0), (1, 2)], "palette": {"B": "red", "NK": "#00ff0080", "T": "blue"}},
    {"color": "type", "palette": ["red", "blue"], "legend_fontsize": 6, "add_outline": True, "size": pd.Series(EACH)},
    {"color": "g1", "add_outline": True, "outline_width": (0.5, 0.2), "outline_color": ("red", "yellow")},
    {"color": "type", "legend_loc": "on data", "legend_fontweight": "normal", "legend_fontoutline": 2},
    {"color": "type", "edges": True, "neighbors_key": "graph", "edges_width": 2, "edges_color": "red"},
    {"color": "g1", "arrows": True, "arrows_kwds": {"scale": 7}, "legend_loc": None},
    {"color": BOTH, "palette": cycler(color="rgb"), "legend_loc": (0.1, 0.2), "scale_factor": 1, "size": 0.01 * EACH},
    {"color": BOTH, "alpha": EACH, "linewidths": EACH[::-1], "edgecolor": np.outer(EACH, [1, 0, 1]), "size": 9 * EACH},
]  # fmt: skip
TESTED_APART = {"adata", "basis", "projection", "ax", "show", "save", "return_fig", "kwargs"}


def test_the_calls_use_every_argument_of_scanpy():
    assert set(inspect.signature(_scanpy.plots().embedding).parameters) - TESTED_APART <= set().union(*CALLS)


@pytest.mark.parametrize("options", CALLS, ids=lambda options: "-".join(options))
def test_each_cell_gets_what_scanpy_gives_it(options):
    adata, whole = sample(), sample()
    if "edges" in options:  # which scanpy draws on no wider map
        whole.obsm["X_map"] = whole.obsm["X_map"][:, :2]
    # Unsorted, scanpy leaves every value with its cell.
    expected = np.ravel(_scanpy.plots().embedding(whole, "map", **options | {"sort_order": False}, show=False))
    drawn = np.ravel(gsne(adata, **options))
    parts = np.reshape(
        gsne(
            adata,
            split_by="arm",
            **{"size": options.get("s", 1000), "na_color": "lightgray"} | options | {"title": None},
        ),
        (-1, 2),
    )
    for ax, theirs, pair in zip(drawn, expected, parts, strict=True):
        assert beside_the_cells(ax) == beside_the_cells(theirs)
        points = adata.obsm["X_map"][:, [int(label[-1]) - 1 for label in (theirs.get_xlabel(), theirs.get_ylabel())]]
        for dots, their_dots in zip(layers(ax), layers(theirs), strict=True):
            np.testing.assert_allclose(by_cell(dots, points), right := by_cell(their_dots, points), atol=1 / 255)
        for panel in pair if "color" in options else ():
            own = (adata.obs["arm"] == panel.get_title()).to_numpy()
            np.testing.assert_allclose(
                (got := by_cell(layers(panel)[-1], points))[own, :5], right[own, :5], atol=1 / 255
            )
            np.testing.assert_allclose(got[~own, :3] - to_rgb(options.get("na_color", "lightgray")), 0, atol=1 / 255)


@pytest.mark.parametrize("color", BOTH)
def test_in_three_dimensions_each_cell_keeps_its_alpha_and_size(color):
    adata = sample()
    adata.obsm["X_map"][0] = np.nan
    axes = gsne(adata, color=color, projection="3d", split_by="arm", alpha=EACH, size=50 * EACH, depthshade=False)
    axes[0].figure.canvas.draw()
    dots = axes[1].collections[0]
    np.testing.assert_allclose(50 * dots.get_facecolor()[:, 3], dots.get_sizes())
    assert axes[0].get_w_lims() == axes[1].get_w_lims()


def test_arrows_start_at_their_cells_in_any_view():
    adata = sample()
    (arrows,) = gsne(adata, arrows=True, components="3,1").findobj(Quiver)
    np.testing.assert_array_equal([arrows.X, arrows.U], [adata.obsm[key][:, 2] for key in ("X_map", "Delta_map")])


@pytest.mark.parametrize("color", ["batch", "level"])
def test_no_batch_lies_on_top_of_another(color):
    adata = sample()
    adata.obs["batch"], adata.obs["level"] = np.repeat(list("abcd"), N // 4), np.arange(N) // (N - 5) * 1.0
    first, again = (gsne(adata, color=color, size=np.arange(N)).collections[0].get_sizes() for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first[:-5], np.arange(N - 5))[0, 1]) < 0.25
    assert color == "batch" or set(first[-5:]) == set(range(N - 5, N))


@pytest.mark.parametrize(
    ("values", "options", "shade"),
    [
        (0.0, {}, 0),
        (-0.3, {}, 0),
        (0.0, {"vmin": 1}, 0),
        (0.0, {"vmin": 0, "vmax": "p99"}, 0),
        (0.0, {"norm": Normalize()}, 0),
        (0.0, {"vcenter": 0}, 0.5),
        (np.arange(N) == 100, {"vmax": "p99"}, 0),
        (np.arange(N) == 100, {"vmax": "p99", "vcenter": 0}, 0.5),
    ],
)
def test_a_silent_gene_never_looks_induced(values, options, shade):
    adata = sample()
    adata.obs["gene"] = values * 1.0
    for ax in [gsne(adata, color="gene", **options), *gsne(adata, color="gene", split_by="arm", **options)]:
        assert ax.collections[0].to_rgba(adata.obs["gene"].min()) == plt.get_cmap()(float(shade))


def legend_of(adata, color, **options):
    box = np.ravel(gsne(adata, color=color, na_in_legend=False, **options))[-1].get_legend()
    colors = (to_hex(dot.get_facecolor()[0], keep_alpha=True) for dot in box.legend_handles)
    return dict(zip((text.get_text() for text in box.get_texts()), colors, strict=True))


@pytest.mark.parametrize("stored", [None, ["#11111180", "red", "blue", "green"], {"T": "#11111180", "absent": "red"}])
@pytest.mark.parametrize("kind", ["category", "object", "string"])
def test_a_label_keeps_its_colour_in_a_subset(kind, stored):
    adata = sample()
    adata.obs["type"] = adata.obs["type"].astype(kind)
    adata.uns.update({"type_colors": stored} if stored else {})
    whole = legend_of(adata, "type")
    assert len(set(whole.values())) == 3
    assert ("#11111180" in whole.values()) == bool(stored)
    assert isinstance(adata.uns["type_colors"], dict) == isinstance(stored, dict)
    part = adata[adata.obs["type"].isin(["NK", "T"]).to_numpy()]
    for cells in (part, part.copy()):
        assert legend_of(cells, "type") == {"NK": whole["NK"], "T": whole["T"]}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_modalitys_label_keeps_its_colour_in_a_subset():
    try:
        from mudata import MuData
    except (ImportError, TypeError) as error:  # mudata 0.4.1 raises the latter beside anndata 0.14
        pytest.skip(f"mudata cannot be imported: {error}")
    mdata = MuData({"rna": (adata := sample())})
    mdata.obsm["X_map"], mdata.obs["rna:type"] = adata.obsm["X_map"], adata.obs["type"]
    whole = legend_of(mdata, "rna:type")
    part = mdata[adata.obs["type"].isin(["NK", "T"]).to_numpy()].copy()
    assert legend_of(part, "rna:type") == {"NK": whole["NK"], "T": whole["T"]}


def test_true_keeps_its_colour_where_no_cell_is_false():
    adata = sample()
    assert legend_of(adata[MASK].copy(), "flag")["True"] == legend_of(adata, "flag")["True"]


@pytest.mark.parametrize(
    ("values", "titles"),
    [
        (["d14", "d2", "d1"], ["d1", "d2", "d14"]),
        ([14, 2, -1], ["-1", "2", "14"]),
        ([0.5, 0.25, np.nan], ["0.25", "0.5"]),
        (pd.Categorical(["a", "z", "a"], ["z", "unused", "a"]), ["z", "a"]),
    ],
)
def test_panels_come_in_the_legends_order(values, titles):
    adata = sample()
    adata.obs["day"] = pd.Series(values).repeat(N // 3).values
    assert [ax.get_title() for ax in gsne(adata, split_by="day")] == titles


@pytest.mark.parametrize("options", [{}, {"split_by": "arm"}, {"split_by": "type", "ncols": 2, "colorbar_loc": "left"}])
def test_legends_lie_inside_the_figure_and_on_no_panel(options):
    adata = sample()
    adata.obs["fine"] = [f"a cell type with a long name, {cell % 32}" for cell in range(N)]
    figure = gsne(adata, color=["fine", "g2"], return_fig=True, **options)
    figure.canvas.draw()
    (box,) = (ax.get_legend().get_window_extent() for ax in figure.axes if ax.get_legend())
    assert not box.count_overlaps([ax.bbox for ax in figure.axes])
    assert all(figure.bbox.count_contains(ax.get_tightbbox().corners()) == 4 for ax in figure.axes)


@pytest.mark.parametrize(
    ("options", "counts", "titles"),
    [
        ({}, [90, 30], ["90 cells", "30 cells"]),
        ({"n_per_panel": 20}, [20, 20], ["20 of 90 cells", "20 of 30 cells"]),
        ({"n_per_panel": 50}, [50, 30], ["50 of 90 cells", "30 cells"]),
        ({"n_per_panel": "min", "mask_obs": MASK}, [23, 23], ["23 of 67 cells", "23 cells"]),
    ],
)
def test_titles_count_the_cells_that_are_drawn(options, counts, titles):
    axes = gsne(sample(), color=["g1", "g2"], split_by="arm", **options)
    assert [ax.get_title("right") for ax in axes] == titles * 2
    assert [ax.collections[0].get_array().count() for ax in axes] == counts * 2
    first, second = (ax.collections[0].get_offsets()[-counts[0] :] for ax in axes[::2])
    assert sorted(first.tolist()) == sorted(second.tolist())


def test_a_group_keeps_its_share_of_equal_panels():
    adata = sample()
    adata.obs["type"] = np.where((np.arange(N) >= 90) | (np.arange(N) < 9), "B", "T")
    axes = gsne(adata, color="type", groups="B", split_by="arm", n_per_panel="min")
    assert [ax.get_title("right") for ax in axes] == ["30 of 90 cells", "30 cells"]
    few, every = (np.count_nonzero(np.ptp(ax.collections[0].get_facecolor()[:, :3], axis=1)) for ax in axes)
    assert 0 < few < 9
    assert every == 30


def test_pale_types_stand_out_from_the_grey():
    adata = sample()
    adata.uns["type_colors"] = ["#e8e8e8", "#ffffe0", "navy"]
    looks = by_cell(gsne(adata, color="type", split_by="arm")[0].collections[0], adata.obsm["X_map"][:, :2])
    grey, own = looks[-1, :3], (adata.obs["arm"] == "ctrl") & adata.obs["type"].notna()
    assert np.linalg.norm(looks[own, :3] - grey, axis=1).min() > 0.1
    np.testing.assert_array_equal(looks[:, 5] > 0, own & (adata.obs["type"] != "T"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "type", "groups": ["NK", "b"]}, "'b' is not .* 'B', 'NK', 'T'"),
        ({"color": "type", "groups": "nk", "split_by": "arm"}, "'nk' is not"),
        ({"color": "g1", "groups": "NK"}, "mask_obs"),
        ({"color": "type", "palette": {"B": "red"}}, "'NK'"),
        ({"color": ["g1", "g2", "score"], "vmax": [1, 2]}, "none for panel 3"),
        ({"color": "g1", "vmax": [1, 2], "split_by": "arm"}, "share one scale"),
        ({"color": "g1", "vmax": "99%"}, "'p99'"),
        ({"color": "g1", "vmin": 3, "vmax": 1}, "vmin"),
        ({"n_per_panel": 5}, "split_by"),
        ({"n_per_panel": 0, "split_by": "arm"}, "n_per_panel"),
        ({"components": "0,1"}, "counts from 1"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_drawn(options, message):
    adata = sample()
    with pytest.raises(scgsne.InputError, match=message):
        gsne(adata, **options)
    assert not plt.get_fignums()
    assert list(adata.uns) == ["graph"]
