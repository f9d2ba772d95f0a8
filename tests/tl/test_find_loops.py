import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from scipy.stats import rankdata

import scgsne
from scgsne import InputError
from scgsne._evaluation.loop_search import LoopSearch
from scgsne._evaluation.sightings import is_same_loop
from scgsne._evaluation.survey import Survey

from ..helpers import cells, clusters, real_data, saved_and_read, untouched

QUICK = {"n_resamples": 4}


def circle(phase):
    return np.column_stack([np.cos(phase), np.sin(phase)])


def uneven_phase(n_cells, rng):
    return np.where(rng.random(n_cells) < 0.6, rng.vonmises(0, 2, n_cells), rng.uniform(-np.pi, np.pi, n_cells))


def noisy(points, rng):
    return np.pad(points, ((0, 0), (0, 40 - points.shape[1]))) + rng.normal(0, 0.12, (len(points), 40))


def agreement(first, second):
    """The mean resultant length of the differences, in the better direction."""
    return max(abs(np.exp(1j * (first + sense * second)).mean()) for sense in (1, -1))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def searched():
    """600 cells on a ring and 300 in a cluster beside it, with a true map and three false ones."""
    rng = np.random.default_rng(0)
    phase, blob = uneven_phase(600, rng), rng.normal([3.5, 0], 0.1, (300, 2))
    adata = cells(noisy(flat := np.vstack([circle(phase), blob]), rng))
    adata.uns["phase"] = phase
    adata.obsm["X_true"], adata.obsm["X_cube"] = flat, flat @ [[1, 0, 1], [0, 1.4, 0]]
    adata.obsm["X_arc"] = np.vstack([circle(0.85 * phase), blob])
    adata.obsm["X_mixed"] = np.vstack([circle(rng.permutation(phase)), blob])
    scgsne.tl.find_loops(adata, **QUICK)
    return adata


def test_a_ring_beside_a_cluster(searched):
    assert searched.uns["loops"]["summary"][["support", "n_cells"]].to_numpy().tolist() == [[1, 600]]
    angles = searched.obs["loop1_angle"].to_numpy()
    assert np.isnan(angles[600:]).all()
    assert agreement(angles[:600], searched.uns["phase"]) > 0.93


def test_only_a_closed_ring_of_the_same_cells_is_kept(searched):
    kept = searched.uns["loops"]["summary"].filter(like="kept").loc["loop1"].to_dict()
    assert kept == {"kept_true": 1, "kept_cube": 1, "kept_arc": 0, "kept_mixed": 0}
    assert list(searched.uns["loops"]["artefacts"]["basis"]) == ["mixed"]
    assert "The map 'arc' does not close loop1 (kept in 0% of resamples)." in searched.uns["loops"]["findings"]


@pytest.mark.parametrize(("radius", "distance"), [(1, 4), (2, 6), (1, 2)], ids=["equal", "unequal", "touching"])
def test_two_rings(radius, distance):
    rng = np.random.default_rng(1)
    phase = rng.uniform(0, 2 * np.pi, 1000)
    adata = cells(noisy(np.vstack([circle(phase[:500]), radius * circle(phase[500:]) + [distance, 0]]), rng))
    scgsne.tl.find_loops(adata, **QUICK)
    assert len(adata.uns["loops"]["summary"]) == 2
    for ring in (slice(0, 500), slice(500, None)):
        angles = adata.obs.iloc[ring].dropna(axis=1).to_numpy()
        assert angles.shape[1] == 1
        assert agreement(angles[:, 0], phase[ring]) > 0.9


@pytest.mark.parametrize(
    "points",
    [
        *(np.random.default_rng(0).normal(size=shape) for shape in [(800, 40), (800, 2), (100, 2), (50, 1)]),
        clusters(600),
        np.repeat(np.eye(3), 30, axis=0),
    ],
    ids=["noise", "flat noise", "few cells", "a line", "clusters", "copies"],
)
def test_no_loop(points, tmp_path):
    scgsne.tl.find_loops(adata := cells(points), [], **QUICK)
    assert list(adata.obs) == []
    loaded = saved_and_read(adata, tmp_path, "h5ad")
    assert loaded.uns["loops"]["summary"].shape == (0, 3)
    assert "no loop" in scgsne.pl.loops(loaded, show=False)[0].get_title()


def blobs(count, spacing, n_cells, n_features, rng, spreads=1):
    """Gaussian clusters of unequal sizes, which stand in a circle."""
    groups = rng.choice(count, n_cells, p=rng.dirichlet(np.full(count, 10)))
    centres = circle(2 * np.pi * groups / count) * spacing / 2 / np.sin(np.pi / count)
    noise = rng.normal(size=(n_cells, n_features)) * np.resize(spreads, count)[groups, None]
    return noise + np.pad(centres, ((0, 0), (0, n_features - 2)))


HOLES_WITHOUT_A_PATH = {
    "two types in two conditions": lambda rng: blobs(4, 20, 600, 30, rng),
    "close clusters": lambda rng: blobs(6, 9, 600, 10, rng),
    "many clusters": lambda rng: blobs(20, 12, 700, 2, rng),
    "tiny clusters": lambda rng: blobs(8, 12, 120, 10, rng),
    "diffuse beside tight": lambda rng: blobs(6, 20, 600, 30, rng, spreads=[0.5, 4]),
    "an open arc": lambda rng: circle(rng.uniform(0, 5.6, 600)) + rng.normal(0, 0.03, (600, 2)),
    "a spiral": lambda rng: circle(turns := rng.uniform(0, 7.2, 600)) * (1 + turns[:, None] / 20),
    "copies of a few cells": lambda rng: np.repeat(circle(np.arange(12) * np.pi / 6), 50, axis=0),
}
RINGS = {
    "thin": lambda rng: circle(rng.uniform(0, 2 * np.pi, 500)),
    "few cells": lambda rng: noisy(circle(rng.uniform(0, 2 * np.pi, 120)), rng),
    "a step in density": lambda rng: circle(np.append(rng.uniform(0, 3.2, 900), rng.uniform(3.2, 2 * np.pi, 60))),
    "crowded at one side": lambda rng: noisy(circle(rng.vonmises(0, 1.5, 700)), rng),
    "overlapping clusters": lambda rng: blobs(12, 3, 600, 10, rng),
    "copies": lambda rng: np.repeat(circle(rng.uniform(0, 2 * np.pi, 150)), 20, axis=0),
}


@pytest.mark.parametrize("name", [*HOLES_WITHOUT_A_PATH, *RINGS])
def test_a_loop_is_a_path_that_cells_walk(name):
    adata = cells(points := (HOLES_WITHOUT_A_PATH | RINGS)[name](np.random.default_rng(0)))
    if points.shape[1] == 2:
        adata.obsm["X_same"] = 5 * points[:, ::-1]
    scgsne.tl.find_loops(adata, n_resamples=3)
    record = adata.uns["loops"]
    assert len(record["summary"]) == (name in RINGS)
    assert record["summary"].filter(like="kept").eq(1).all(axis=None)
    assert record["artefacts"].empty


@pytest.mark.parametrize(("count", "spacing", "n_doublets"), [(6, 6, 0), (6, 5, 0), (20, 6, 0), (6, 8, 150)])
def test_a_ring_of_clusters_is_unclear_and_no_loop(count, spacing, n_doublets):
    rng = np.random.default_rng(1)
    points = blobs(count, spacing, 1500, 10, rng)
    in_order = np.argsort(np.arctan2(points[:, 1], points[:, 0]))
    places, shares = rng.integers(1500, size=n_doublets), rng.uniform(0.25, 0.75, (n_doublets, 1))
    doublets = shares * points[in_order[places]] + (1 - shares) * points[in_order[places - 1500 // count]]
    scgsne.tl.find_loops(adata := cells(np.vstack([points, doublets])), n_resamples=3)
    record = adata.uns["loops"]
    assert (len(record["summary"]), len(record["unclear"]), list(adata.obs)) == (0, 1, [])
    assert "ring of separate clusters, so it is unclear" in record["findings"][0]


def test_a_map_that_joins_separate_clusters_draws_a_false_loop():
    rng = np.random.default_rng(0)
    adata = cells(points := blobs(6, 20, 600, 10, rng))
    cluster = np.round(np.arctan2(points[:, 1], points[:, 0]) * 3 / np.pi)
    adata.obsm["X_ring"] = circle((cluster + rng.random(600)) * np.pi / 3)
    scgsne.tl.find_loops(adata, n_resamples=3)
    assert (len(adata.uns["loops"]["summary"]), len(adata.uns["loops"]["artefacts"])) == (0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_kept_does_not_depend_on_the_seed(seed, workers):
    rng = np.random.default_rng(0)
    ring = circle(phase := uneven_phase(700, rng))
    search = LoopSearch(Survey(noisy(ring, rng), workers), 3, seed, denoise=True)
    (loop,) = search.loops
    pinched = ring * np.column_stack([np.full(700, 2), 0.3 + ring[:, 0] ** 2])
    curled = circle(1.4 * phase) * (1 + np.maximum(phase - 1.3, 0)[:, None] * 3)  # closes, with a long tail
    maps = [pinched, circle(0.98 * phase), circle(0.88 * phase), curled]
    assert [search.kept_share(loop, Survey(embedding, workers)) for embedding in maps] == [1, 1, 0, 0]


def test_a_thin_ring_of_a_loops_cells_is_that_loop_but_a_void_among_them_is_not():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    assert is_same_loop(angles, np.where(np.arange(300) % 3 == 0, (1 - angles) % (2 * np.pi), np.nan))
    assert not is_same_loop(angles, np.where(np.arange(300) < 100, 3 * angles, np.nan))


def simulated_cycle():
    """Genes that peak one after another, counted with Poisson noise, in cells that crowd into one phase."""
    rng = np.random.default_rng(0)
    phase = uneven_phase(1500, rng)
    logged = np.log1p(rng.poisson(np.exp(1.5 * np.cos(phase[:, None] - rng.uniform(0, 2 * np.pi, 60)))))
    adata = cells(logged)
    adata.obs["pseudotime"] = phase
    return adata


@pytest.mark.parametrize("load", [simulated_cycle, lambda: real_data("malaria_berghei")], ids=["simulated", "malaria"])
def test_a_life_cycle_follows_its_pseudotime(load):
    scgsne.tl.find_loops(adata := load(), **QUICK)
    assert len(adata.uns["loops"]["summary"]) == 1
    both = adata.obs[["loop1_angle", "pseudotime"]].dropna()
    assert len(both) > 0.95 * adata.n_obs
    assert agreement(*(2 * np.pi * rankdata(both, axis=0).T / len(both))) > 0.85


def test_threads_do_not_matter_and_a_mask_is_a_subset(searched):
    mask = np.arange(900) % 3 > 0
    with untouched(searched):
        masked = scgsne.tl.find_loops(searched, [], mask_obs=mask, key_added="mine", n_jobs=1, copy=True, **QUICK)
    subset = scgsne.tl.find_loops(searched[mask], [], n_jobs=2, copy=True, **QUICK)
    np.testing.assert_array_equal(masked.obs["mine_loop1_angle"][mask], subset.obs["loop1_angle"])
    assert masked.obs["mine_loop1_angle"][~mask].isna().all()
    assert scgsne.pl.loops(masked, key="mine", show=False)[0].get_title() == "loop1 on the data"


def test_a_new_search_removes_the_angles_of_the_old(searched):
    again = scgsne.tl.find_loops(searched, "true", mask_obs=np.arange(900) >= 600, copy=True, **QUICK)
    assert again.uns["loops"]["summary"].shape == (0, 4)
    assert "loop1_angle" not in again.obs


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_a_saved_result_is_drawn(searched, tmp_path, kind):
    loaded = saved_and_read(searched, tmp_path, kind)
    record = loaded.uns["loops"]
    pd.testing.assert_frame_equal(
        record["summary"], searched.uns["loops"]["summary"], check_index_type=False, check_column_type=False
    )
    on_map, diagram = scgsne.pl.loops(loaded, "true", show=False)
    np.testing.assert_allclose(np.hypot(*on_map.get_lines()[0].get_data()), 1, atol=0.01)
    assert np.ptp(diagram.get_lines()[0].get_ydata()) == record["summary"].loc["loop1", "persistence"]
    assert scgsne.pl.loops(loaded, "cube", show=False)[0].name == "3d"
    assert scgsne.pl.loops(loaded, "mixed", show=False)[0].get_legend().get_texts()[0].get_text() == "only on this map"


def test_the_plot_refuses(searched):
    with pytest.raises(InputError, match="'loop2' is not in"):
        scgsne.pl.loops(searched, loop="loop2")
    changed = searched.copy()
    changed.obsm["X_arc"] = changed.obsm["X_true"]
    scgsne.pl.loops(changed, "true", show=False)
    with pytest.raises(InputError, match=r"X_arc.*has changed"):
        scgsne.pl.loops(changed, "arc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_resamples": 1}, "n_resamples"),
        ({"bases": "umap"}, "not in"),
        ({"mask_obs": np.arange(900) < 49}, "least 50"),
    ],
)
def test_refusals(searched, options, message):
    with untouched(searched), pytest.raises(InputError, match=message):
        scgsne.tl.find_loops(searched, **options)


def test_a_missing_ripser_is_named(searched, monkeypatch):
    monkeypatch.setitem(sys.modules, "ripser", None)
    with untouched(searched), pytest.raises(InputError, match="conda-forge ripser"):
        scgsne.tl.find_loops(searched)
