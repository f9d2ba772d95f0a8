import pickle
from importlib.metadata import version

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib import pyplot as plt

import scgsne

from ..helpers import assert_good_map, clusters, run_python, with_graph

try:
    import mudata
except (ImportError, TypeError) as error:  # mudata 0.4.1 raises the latter beside anndata 0.14
    pytest.skip(f"mudata cannot be imported: {error}", allow_module_level=True)

RNA, PROTEIN = clusters(150), clusters(150, 6, seed=1)
QUICK = {"n_samples": 1, "sample_size": 10}


def modalities(protein_rows=slice(None)):
    rna = ad.AnnData(clusters(150, 60), obsm={"X_pca": RNA}, var=pd.DataFrame(index=[f"g{i}" for i in range(60)]))
    rna.obs["type"] = pd.Categorical(list("abcde") * 30)
    return mudata.MuData({"rna": rna, "protein": ad.AnnData(PROTEIN)[protein_rows].copy()})


def join_by_muon(mdata, folder):
    """In a process without Numba, which would compile muon's search for three times as long as Python runs it."""
    script = """
import pathlib, pickle, muon
muon.pp.neighbors(mdata := muon.read_h5mu("apart.h5mu"), n_multineighbors=40)
pathlib.Path("graph.pickle").write_bytes(pickle.dumps((dict(mdata.obsp), dict(mdata.uns))))
"""
    mdata.write(folder / "apart.h5mu")
    result = run_python("-c", script, env={"NUMBA_DISABLE_JIT": "1"}, cwd=folder)
    assert result.returncode == 0, result.stderr
    mdata.obsp, mdata.uns = pickle.loads((folder / "graph.pickle").read_bytes())


@pytest.mark.skipif(
    version("pynndescent").startswith("0.8."), reason="muon 0.2 cannot build its graph with pynndescent 0.8"
)
def test_the_wnn_graph_of_muon(tmp_path):
    mdata = modalities()
    sc.pp.neighbors(mdata["rna"], n_pcs=8)
    sc.pp.neighbors(mdata["protein"])
    join_by_muon(mdata, tmp_path)
    scgsne.tl.gsne(mdata)
    assert {"use_rep": "rna:X_pca", "n_pcs": 8, "graph": "stored"}.items() <= mdata.uns["gsne"]["params"].items()
    assert_good_map(RNA, mdata.obsm["X_gsne"], recall=0.4)
    mdata.write(tmp_path / "cells.h5mu")
    np.testing.assert_array_equal(
        scgsne.tl.gsne(mudata.read_h5mu(tmp_path / "cells.h5mu"), copy=True).obsm["X_gsne"], mdata.obsm["X_gsne"]
    )


def test_tools_and_plots_take_a_mudata():
    unset = {"rna": -1, "protein": -1}
    mdata = with_graph(modalities(), np.hstack([RNA, PROTEIN]), use_rep=unset, n_pcs=unset)
    scgsne.tl.gsne(mdata, n_iter=5)
    scgsne.tl.sweep_lam(mdata, [0], n_iter=5, **QUICK)
    scgsne.tl.compare_topology(mdata, **QUICK)
    assert mdata.uns["topology"]["params"]["use_rep"] == "rna:X_pca"
    by_type, by_gene = scgsne.pl.gsne(mdata, color=["rna:type", "g3"], sort_order=False, show=False)
    assert [text.get_text() for text in by_type.get_legend().get_texts()] == list("abcde")
    np.testing.assert_array_equal(by_gene.collections[0].get_array(), mdata["rna"].X[:, 3])
    mdata.obs["type"] = mdata["rna"].obs["type"]
    scgsne.tl.check_map(mdata, groupby="type")
    scgsne.tl.find_loops(mdata, "gsne", n_resamples=3)
    assert mdata.obs["gsne_local"].notna().all()
    assert scgsne.pl.explain(scgsne.tl.explain(mdata, ("type", mdata.obs["type"].iloc[0])), show=False) is not None
    for name in set(scgsne.pl.__all__) - {"report", "explain"}:
        assert getattr(scgsne.pl, name)(mdata, show=False) is not None
    plt.close("all")


def test_the_cells_of_a_modality_are_matched_by_name():
    ordered, reversed_ = modalities(), modalities(slice(None, None, -1))
    for mdata in (ordered, reversed_):
        scgsne.tl.gsne(mdata, use_rep="protein:X", n_iter=5)
    np.testing.assert_array_equal(reversed_.obsm["X_gsne"], ordered.obsm["X_gsne"])


@pytest.mark.parametrize(
    ("make", "use_rep", "message"),
    [
        (modalities, None, "'rna:X_pca'"),
        (lambda: modalities(slice(100)), "protein:X", "intersect_obs"),
        (lambda: modalities()[:50], "rna:pca", "view"),
    ],
)
def test_what_cannot_be_embedded_is_explained(make, use_rep, message):
    with pytest.raises(scgsne.InputError, match=message):
        scgsne.tl.gsne(make(), use_rep=use_rep)
