import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scgsne.__main__ import main

from .helpers import clusters, map_of, run_python


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, adata):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("in.h5ad")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize("source", ["h5ad", "zarr"])
@pytest.mark.parametrize("target", ["h5ad", "zarr"])
def test_everything_in_the_file_is_kept(pbmc, source, target):
    pbmc.obs["note"] = ["a", "b"] * 350
    pbmc.obs["count"] = pd.array([1, None] * 350, "Int64")
    pbmc.layers["copy"] = pbmc.X.copy()
    del pbmc.uns["louvain_colors"], pbmc.uns["rank_genes_groups"]
    getattr(pbmc, f"write_{source}")(f"full.{source}", convert_strings_to_categoricals=False)
    assert main([f"full.{source}", "-o", f"out.{target}", "--lam", "2", "--plot", "map.png", "--color", "louvain"]) == 0
    before, after = getattr(ad, f"read_{source}")(f"full.{source}"), getattr(ad, f"read_{target}")(f"out.{target}")
    np.testing.assert_array_equal(after.obsm.pop("X_gsne"), map_of(pbmc, lam=2))
    del after.uns["gsne"]
    np.testing.assert_equal(dict(after.uns), dict(before.uns))
    np.testing.assert_equal(dict(after.obsm), dict(before.obsm))
    pd.testing.assert_frame_equal(after.obs, before.obs)
    np.testing.assert_array_equal(after.layers["copy"], before.X)
    assert (after.raw.X != before.raw.X).nnz == 0


def test_auto_topology_and_plot(folder, capsys):
    assert main(["in.h5ad", "-o", "out.h5ad", "--lam", "auto", "--topology", "--plot", "map.png"]) == 0
    result = ad.read_h5ad("out.h5ad")
    assert "lam_selection" in result.uns["gsne"]
    assert list(result.uns["topology"]["summary"].index) == ["gsne", "shuffled", "random"]
    assert "rtd" in capsys.readouterr().out
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["out.h5ad", "out.zarr"])
def test_it_overwrites_only_when_told(folder, name):
    assert main(["in.h5ad", "-o", name]) == 0
    first = contents(folder)
    assert main(["in.h5ad", "-o", name, "--lam", "1"]) == 2
    assert contents(folder) == first
    assert main(["in.h5ad", "-o", name, "--lam", "1", "--overwrite"]) == 0
    assert getattr(ad, f"read_{name[4:]}")(name).uns["gsne"]["params"]["lam"] == 1
    assert {path.name for path in folder.iterdir()} == {"in.h5ad", name}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.h5ad -o out.h5ad", "does not exist"),
        ("in.h5ad", "-o"),
        ("-o out.h5ad", "need an input"),
        ("in.h5ad -o out.csv", ".h5ad or .zarr"),
        ("in.h5ad -o nowhere/out.h5ad", "Cannot write to the folder"),
        ("in.h5ad -o in.h5ad --overwrite", "would change in.h5ad"),
        ("in.h5ad -o link.h5ad --overwrite", "would change in.h5ad"),
        ("in.h5ad -o papers.zarr --overwrite", "not a zarr store"),
        ("in.h5ad -o out.h5ad --lam -1", "--lam"),
        ("in.h5ad -o out.h5ad --lam nan", "--lam"),
        ("in.h5ad -o out.h5ad --use-rep X_scVI", "'X_pca'"),
        ("in.h5ad -o out.h5ad --plot map.png --color absent", "'label'"),
        ("in.h5ad -o out.h5ad --plot map.doc", ".png"),
        ("in.h5ad -o out.h5ad --color label", "needs --plot"),
        ("broken.h5ad -o out.h5ad", "Cannot read"),
        ("papers.zarr -o out.h5ad", "Cannot read"),
        ("counts.h5ad -o out.h5ad", "sc.pp.normalize_total"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(folder, capsys, command, message):
    (folder / "broken.h5ad").write_bytes((folder / "in.h5ad").read_bytes()[:5000])
    (folder / "link.h5ad").symlink_to("in.h5ad")
    (folder / "papers.zarr").mkdir()
    ad.AnnData(sparse.csr_matrix(np.abs(clusters(30, 80)).round())).write_h5ad("counts.h5ad")
    before = contents(folder)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(folder) == before


FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); write(*args, **options)"
KILLED = "write(*args, **options); os.truncate(args[1], 100); os.kill(command, signal.{}); time.sleep(1)"


@pytest.mark.parametrize(
    ("name", "fault", "status"),
    [
        ("old.h5ad", FULL_DISK, 2),
        ("old.zarr", FULL_DISK, 2),
        ("old.h5ad", KILLED.format("SIGTERM"), 130),
        ("old.h5ad", KILLED.format("SIGKILL"), -9),
    ],
    ids=["full h5ad", "full zarr", "terminated", "killed"],
)
def test_a_failed_write_leaves_the_old_files(folder, adata, name, fault, status):
    getattr(adata, writer := f"write_{name[4:]}")(name)
    before = contents(folder)
    script = f"""
import os, resource, signal, sys, time, anndata, multiprocessing
multiprocessing.set_start_method("fork")
command = os.getpid()
from scgsne.__main__ import main
write = anndata.AnnData.{writer}
def failing(*args, **options): {fault}
anndata.AnnData.{writer} = failing
sys.exit(main(["in.h5ad", "-o", "{name}", "--overwrite"]))
"""
    result = run_python("-c", script)
    assert result.returncode == status, result.stderr
    after = contents(folder)
    assert before.items() <= after.items()
    if status > 0:
        assert after == before
        assert len(result.stderr.splitlines()) == 1


def test_the_demo_spares_an_earlier_picture(folder):
    (folder / "gsne_demo.png").write_text("mine")
    result = run_python("-m", "scgsne")
    assert result.returncode == 0, result.stderr
    scores = {line.split()[0]: float(line.split()[2]) for line in result.stdout.splitlines() if "-SNE" in line}
    assert scores["g-SNE"] > scores["t-SNE"] + 0.1
    assert (folder / "gsne_demo.png").read_text() == "mine"
    assert (folder / "gsne_demo_2.png").read_bytes().startswith(b"\x89PNG")
