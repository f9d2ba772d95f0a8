"""The record says what ran."""

from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scgsne
from scgsne import _regimes as regimes
from scgsne._method import fit, problem
from scgsne._method.optimize import descent
from scgsne._method.recipe import recipe_for
from scgsne._method.settings import Settings
from scgsne._report.fit_methods import gsne_methods

from ..helpers import cells, clusters, embedded, saved_and_read

POINTS = clusters(2400)
OLD = pd.DataFrame(POINTS[:1200, :2], list(map(str, range(1200))))
RUNS = {
    "plain": ({}, 10**6),
    "sketched": ({}, 2000),
    "sketched twice": ({"n_iter": 240}, 300),
    "anchored": ({"anchor": OLD}, 10**6),
    "anchored and sketched": ({"anchor": OLD}, 2000),
    "landmarks": ({"n_landmarks": 300}, 10**6),
    "thinned": ({}, 10**6),
    "one iteration": ({"n_iter": 1}, 10**6),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_record_has_the_iterations_that_ran(monkeypatch, name):
    options, sketched_from = RUNS[name]
    monkeypatch.setattr(regimes, "SKETCHED_CELLS", sketched_from)
    monkeypatch.setattr(regimes, "THINNED_CELLS", 2000 if name == "thinned" else 10**6)
    steps, speed_up = [], descent._speed_up
    monkeypatch.setattr(
        descent, "_speed_up", lambda *args: steps.append((len(args[0]) // 2, *args[1])) or speed_up(*args)
    )
    record = embedded(cells(POINTS), **{"n_iter": 120} | options).uns["gsne"]

    stages = record["recipe"]["stages"]
    expected = stages[["n_cells", "learning_rate", "momentum"]].to_numpy().repeat(stages["n_iter"], axis=0)
    if n_calm := stages["n_calm"].sum():
        expected[-n_calm:, 1] *= np.arange(n_calm, 0, -1) / n_calm
        expected[-n_calm:, 2] = 0.5
    np.testing.assert_allclose(steps, expected, rtol=1e-6)
    assert stages["depth"].max() == ("sketched" in name) + ("twice" in name)
    text = gsne_methods("gsne", record)
    assert f"ran for {len(steps)} iteration" in text
    assert record["params"]["n_iter"] == len(steps)
    assert text.count("a sample of their edges") == 2 * (name == "thinned")
    assert all(f"{stage.n_iter} on " in text and f"{stage.n_cells:,}" in text for stage in stages.itertuples())
    assert ("sketch" in text, "anchor" in text) == ("sketched" in name, "anchored" in name)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_the_recipe_survives_saving(tmp_path, adata, kind):
    scgsne.tl.gsne(adata, n_iter=10)
    read = saved_and_read(adata, tmp_path, kind).uns["gsne"]
    assert gsne_methods("gsne", read) == gsne_methods("gsne", adata.uns["gsne"])
    assert read["recipe"]["stages"].to_dict("list") == adata.uns["gsne"]["recipe"]["stages"].to_dict("list")


@pytest.mark.parametrize(
    ("options", "method"),
    [({}, "g-SNE"), ({"lam": 0}, "t-SNE"), ({"rescale": False, "clip_quantile": None}, "published g-SNE")],
)
def test_the_record_names_the_method(adata, options, method):
    assert embedded(adata, n_iter=5, **options).uns["gsne"]["recipe"]["method"] == method


@pytest.mark.parametrize("options", [{}, {"lam": 0}, {"perplexity": 5}, {"rescale": False, "clip_quantile": None}])
def test_the_methods_name_just_the_changes_that_were_made_to_the_affinities(monkeypatch, adata, options):
    spies = {"dropped the neighbours": (problem, "without_strangers"), "cube root": (fit, "evened")}
    for module, name in spies.values():
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    text = gsne_methods("gsne", embedded(adata, n_iter=5, **options).uns["gsne"])
    assert {words: words in text for words in spies} == {words: getattr(*spy).called for words, spy in spies.items()}


@pytest.mark.parametrize(
    ("option", "changed"), [({"tension": 0}, {"tension"}), ({"floor": 3}, set()), ({"density": 1}, {"density"})]
)
def test_an_option_changes_only_its_own_part_of_the_recipe(option, changed):
    usual, other = (pd.DataFrame(recipe_for(5, Settings.checked(o), 9000, "pca").stages) for o in ({}, option))
    assert set(usual.columns[(usual != other).any()]) == changed


@given(st.integers(4, 10**8), st.integers(1, 3000), st.sampled_from(["pca", "array", "anchor"]))
def test_a_recipe_climbs_to_all_cells_within_its_iterations(n_cells, n_iter, start):
    stages = recipe_for(
        5, Settings(n_iter=n_iter, anchor_weight=1 if start == "anchor" else None), n_cells, start
    ).stages
    assert min(stage.n_iter for stage in stages) >= 0
    assert sum(stage.n_iter for stage in stages) == n_iter
    assert (stages[-1].n_cells, stages[-1].name) == (n_cells, "last")
    assert stages[-1].n_iter >= 1
    assert {earlier.depth - later.depth for earlier, later in pairwise(stages)} <= {0, 1}


def test_the_last_stage_takes_no_longer_steps_just_past_the_first_sketch():
    before, after = (recipe_for(5, Settings(), regimes.SKETCHED_CELLS + more, "pca").stages for more in (-1, 0))
    assert (before[0].depth, after[0].depth) == (0, 1)
    assert after[-1].learning_rate == pytest.approx(before[-1].learning_rate, rel=0.01)
