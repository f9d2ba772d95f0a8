"""Whatever the order of the rows, of the tools, and whatever their keys, a result belongs to what it was made from."""

import joblib
import numpy as np
import pandas as pd
import pytest

import scgsne
from scgsne._adata.read.catalog import Catalog
from scgsne._adata.read.results import changes_since_fit
from scgsne._adata.store.records import kind_of, record_of

from . import oracle
from .helpers import cells, clusters, map_of, with_graph

POINTS = clusters(60)
KEYS = [None, None, None, "gsne", "X_gsne", "a", "X_a", "X_gsne_lam0", "topology", "gsne_sweep", "gsne_check", "loops"]
KEYS += ["X_pca", "neighbors", "umap", "X_umap", "scVI", "X_scVI", "note"]
QUICK = {"n_samples": 1, "sample_size": 10}
N_STEPS = 20


def embed(adata, rng, key):
    n_pcs = int(rng.integers(4, 13))
    scgsne.tl.gsne(adata, n_iter=5, n_pcs=n_pcs, key_added=key)
    catalog = Catalog.of(adata)
    assert changes_since_fit(catalog, found := catalog.obsm_key(key or "gsne")) is None
    assert catalog.records[found]["params"]["n_pcs"] == n_pcs


def project(adata, rng, key):
    reference = cells(POINTS)
    scgsne.tl.gsne(reference, n_iter=5)
    scgsne.tl.project(adata, reference, key_added=key)
    assert "projected_on" in record_of(adata, key or "X_gsne")["params"]


def compare(adata, rng, key):
    basis = rng.choice([name for name in adata.obsm if adata.obsm[name].shape[1] == 2])
    made_from = record_of(adata, basis).get("params", {}).get("n_pcs")
    scgsne.tl.compare_topology(adata, basis, key_added=key, **QUICK)
    assert made_from in (None, adata.uns[key or "topology"]["params"]["n_pcs"])


TOOLS = {
    "map": [embed, embed, project],
    "topology": [compare],
    "sweep": [lambda adata, _, key: scgsne.tl.sweep_lam(adata, [0], n_iter=5, key_added=key, **QUICK)],
    "check": [lambda adata, _, key: scgsne.tl.check_map(adata, "X_umap", groupby="type", key_added=key)],
    "loops": [lambda adata, _, key: scgsne.tl.find_loops(adata, [], n_resamples=3, key_added=key)],
}


def fingerprints(adata):
    slots = {name: getattr(adata, name) for name in ("obsm", "obsp", "uns", "obs")}
    return {
        (name, key): joblib.hash(slot[key] if name != "obs" else slot[key].tolist())
        for name, slot in slots.items()
        for key in slot
    }


@pytest.mark.filterwarnings("ignore:.*is compared with")
@pytest.mark.parametrize("seed", range(6))
def test_tools_in_any_order_under_any_keys(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(POINTS))
    adata = with_graph(cells(POINTS[order]), POINTS[order])
    adata.obsm.update(X_umap=POINTS[order, :2], X_scVI=POINTS[order, :8])
    adata.uns.update(umap={"params": {"a": 1}}, note="mine")
    adata.obs["type"] = pd.Categorical(order % 5)
    theirs, n_stored = fingerprints(adata), 0

    tools = [(kind, tool) for kind, group in TOOLS.items() for tool in group]
    for _ in range(N_STEPS):
        (kind, tool), key = tools[rng.integers(len(tools))], KEYS[rng.integers(len(KEYS))]
        before, kinds = fingerprints(adata), {name: kind_of(record) for name, record in adata.uns.items()}
        refusal = None
        try:
            tool(adata, rng, key)
        except scgsne.InputError as error:
            refusal = str(error)
        after = fingerprints(adata)
        if refusal:
            assert "another `key_added`" in refusal
            assert after == before
            continue
        n_stored += 1
        assert theirs.items() <= after.items()
        for name, earlier_kind in kinds.items():
            if after.get(("uns", name)) != before["uns", name]:
                assert earlier_kind in ((kind, "map") if kind == "sweep" else (kind,))
                assert name not in adata.uns or kind_of(adata.uns[name]) == earlier_kind
        for name in adata.obsm:
            if "model" in record_of(adata, name):
                assert changes_since_fit(Catalog.of(adata), name) is None
    assert n_stored >= N_STEPS / 4


@pytest.mark.parametrize("has_graph", [True, False])
def test_the_order_of_rows_matters_no_more_than_a_seed(has_graph):
    points = clusters(200)  # its five groups are interleaved
    orders = [np.arange(200), np.argsort(np.arange(200) % 5), np.random.default_rng(0).permutation(200)]
    scores = []
    for order in orders:
        adata = cells(points[order])
        embedding = map_of(with_graph(adata, points[order]) if has_graph else adata)[np.argsort(order)]
        scores.append((oracle.recall(points, embedding).mean(), oracle.correlation(points, embedding)))
    assert np.ptp(scores, axis=0).max() < 0.03
    assert np.min(scores) > 0.6
