import csv
import errno
import inspect
import io
import multiprocessing
import os
import shutil
import signal
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from matplotlib import pyplot as plt
from scipy import sparse

import scgsne
from scgsne import _progress
from scgsne.__main__ import main
from scgsne._cli.arguments import parse_arguments
from scgsne._destinations import replacing

from .helpers import cells, clusters, map_of, run_python, with_graph

QUICKLY = ["in.h5ad", "-o", "out.h5ad", "--n-iter", "5"]


@pytest.fixture
def adata():
    points = clusters(100)
    data = with_graph(cells(points), points)
    data.obs["label"] = pd.Categorical(list("abcde") * 20)
    return data


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, adata):
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("in.h5ad")
    yield tmp_path
    plt.close("all")


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(scgsne.tl, "gsne", lambda *_, **__: pytest.fail("the map was computed"))


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize("source", ["h5ad", "zarr"])
@pytest.mark.parametrize("target", ["h5ad", "zarr"])
def test_everything_in_the_file_is_kept(pbmc, source, target):
    pbmc.obs, pbmc.var = pbmc.obs[["louvain", "n_counts"]], pbmc.var[["highly_variable"]]  # zarr is slow by the column
    pbmc.obs["note"] = ["a", "b"] * 350
    pbmc.obs["count"] = pd.array([1, None] * 350, "Int64")
    pbmc.layers["copy"] = pbmc.X.copy()
    del pbmc.uns["louvain_colors"], pbmc.uns["rank_genes_groups"]
    getattr(pbmc, f"write_{source}")(f"full.{source}", convert_strings_to_categoricals=False)
    options = ["--lam", "2", "--n-iter", "5", "--plot", "map.png", "--color", "louvain"]
    assert main([f"full.{source}", "-o", f"out.{target}", *options]) == 0
    before, after = getattr(ad, f"read_{source}")(f"full.{source}"), getattr(ad, f"read_{target}")(f"out.{target}")
    np.testing.assert_array_equal(after.obsm.pop("X_gsne"), map_of(pbmc, lam=2, n_iter=5))
    del after.uns["gsne"]
    np.testing.assert_equal(dict(after.uns), dict(before.uns))
    np.testing.assert_equal(dict(after.obsm), dict(before.obsm))
    pd.testing.assert_frame_equal(after.obs, before.obs)
    np.testing.assert_array_equal(after.layers["copy"], before.X)
    assert (after.raw.X != before.raw.X).nnz == 0


def test_auto_lam_the_checks_and_their_plots(folder, capsys):
    command = "in.h5ad -o out.h5ad --lam auto --topology --check label --loops --plot map.png"
    assert main(command.split()) == 0
    result, printed = ad.read_h5ad("out.h5ad"), capsys.readouterr().out
    assert "lam_selection" in result.uns["gsne"]
    assert list(result.uns["topology"]["summary"].index) == ["gsne", "shuffled", "random"]
    assert list(result.uns["gsne_check"]["groups"].index) == list("abcde")
    assert all(
        text in printed for text in ["rtd", *result.uns["gsne_check"]["findings"], *result.uns["loops"]["findings"]]
    )
    for name in ("map", "map_check", "map_loops"):
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_each_flag_reaches_the_map(adata):
    flags = "--perplexity 4 --floor fit --early-exaggeration 2 --n-pcs 5 --n-landmarks 60 --seed 7 --threads 1"
    assert main([*QUICKLY, *flags.split(), "--key-added", "mine", "--neighbors-key", "neighbors"]) == 0
    options = {"perplexity": 4, "floor": "fit", "early_exaggeration": 2, "n_pcs": 5, "n_landmarks": 60}
    expected = map_of(adata, n_iter=5, random_state=7, **options)
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").obsm["mine"], expected)


def test_the_flags_of_the_cost():
    flags = "--no-denoise --tension 0.5 --exaggeration 2 --pressure 0.5 --density 1"
    options = parse_arguments([*QUICKLY[:3], *flags.split()]).options
    assert options == {"denoise": False, "tension": 0.5, "exaggeration": 2, "pressure": 0.5, "density": 1}
    assert options.keys() <= inspect.signature(scgsne.tl.gsne).parameters.keys()


@pytest.mark.parametrize(
    ("kind", "keys", "flags"),
    [
        ("h5ad", ["X_gsne", "X_umap"], []),
        ("zarr", ["X_umap"], []),
        ("h5ad", ["X_umap", "X_gsne"], ["--anchor-basis", "umap"]),
    ],
)
def test_an_anchor_is_read_without_its_matrices(adata, capsys, kind, keys, flags):
    old = ad.AnnData(np.ones((60, 5)), pd.DataFrame(index=adata.obs_names[:39:-1]))
    positions = pd.DataFrame(adata.obsm["X_pca"][:39:-1, :2], old.obs_names, ["x", "y"])
    old.obsm.update(
        {keys[0]: positions if flags else positions.to_numpy(), **dict.fromkeys(keys[1:], np.ones((60, 2)))}
    )
    getattr(old, f"write_{kind}")(f"old.{kind}")
    with h5py.File("old.h5ad", "a") if kind == "h5ad" else nullcontext(zarr.open_group("old.zarr")) as file:
        file["X"].attrs["encoding-type"] = "unreadable"
    assert main([*QUICKLY, "--anchor", f"old.{kind}", "--anchor-weight", "2", *flags]) == 0
    expected = map_of(adata, n_iter=5, anchor=positions, anchor_weight=2)
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").obsm["X_gsne"], expected)
    assert "60 cells of the anchor" in capsys.readouterr().out


def test_a_map_in_three_dimensions_is_drawn_in_three():
    assert main([*QUICKLY, "--n-components", "3", "--plot", "map.png"]) == 0
    assert plt.gcf().axes[0].name == "3d"


@pytest.mark.parametrize(
    "column",
    [
        pd.array([True, None] * 50, "boolean"),
        pd.array([1, None] * 50, "Int64"),
        [True, False] * 50,
        [f"cell {i}" for i in range(100)],
    ],
)
def test_any_column_can_colour_the_plot(adata, column):
    adata.obs["mine"] = column
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad("in.h5ad")
    assert main([*QUICKLY, "--plot", "map.png", "--color", "mine"]) == 0


@pytest.mark.parametrize(
    ("terminal", "flags", "bar"), [(True, [], True), (False, [], False), (True, ["--quiet"], False)]
)
def test_progress_is_drawn_only_on_a_terminal(monkeypatch, capsys, terminal, flags, bar):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    assert main([*QUICKLY, *flags]) == 0
    assert bool(stream.getvalue()) == bar
    assert bool(capsys.readouterr().out) != bool(flags)


@pytest.mark.parametrize(("compression", "level"), [(None, None), ("gzip", 7), ("lzf", None)])
def test_the_compression_is_kept(adata, compression, level):
    adata.write_h5ad("in.h5ad", compression=compression, compression_opts=level)
    assert main(QUICKLY) == 0
    with h5py.File("out.h5ad") as file:
        assert (file["obsm/X_pca"].compression, file["obsm/X_pca"].compression_opts) == (compression, level)


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_the_writer_is_sent_no_pickle_where_processes_are_spawned(monkeypatch, platform):
    monkeypatch.setattr("scgsne._cli.files.sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("spawn").Process)
    monkeypatch.setattr(ad.AnnData, "__reduce_ex__", lambda *_: pytest.fail("the AnnData was pickled"))
    assert main(QUICKLY) == 0


def test_results_of_the_replaced_map_are_pointed_out(adata, capsys):
    scgsne.tl.gsne(adata, n_iter=5, lam=0)
    adata.obsm["X_umap"] = adata.obsm["X_gsne"].copy()
    scgsne.tl.compare_topology(adata, n_samples=1, sample_size=10)
    for basis in ("gsne", "umap"):
        scgsne.tl.check_map(adata, basis, groupby="label")
    adata.write_h5ad("in.h5ad")
    assert main(QUICKLY) == 0
    named = [line.split("'")[1] for line in capsys.readouterr().err.splitlines()]
    assert sorted(named) == ["gsne_check", "topology"]


def test_a_failed_check_does_not_lose_the_map(adata, capsys):
    adata[:20].copy().write_h5ad("in.h5ad")  # too few cells to search for loops
    assert main([*QUICKLY, "--loops"]) == 2
    assert "The map is in out.h5ad" in capsys.readouterr().err
    assert "X_gsne" in ad.read_h5ad("out.h5ad").obsm


@pytest.mark.usefixtures("no_fit")
def test_a_name_that_cannot_be_written_is_refused_before_the_fit(folder, capsys):
    with h5py.File("in.h5ad", "a") as file:  # as anndata wrote such a column before it forbade them
        ad.io.write_elem(file["obs"].create_group("CD4"), "CD8", np.arange(100.0))
        file["obs"].attrs["column-order"] = ["CD4/CD8"]
    assert main(["in.h5ad", "-o", "out.zarr"]) == 2
    assert "CD4/CD8" in capsys.readouterr().err
    assert [path.name for path in folder.iterdir()] == ["in.h5ad"]


@pytest.mark.usefixtures("no_fit")
def test_a_disk_that_is_too_full_is_refused_before_the_fit(monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=Path("in.h5ad").stat().st_size - 1))
    assert main(QUICKLY) == 2
    assert "MB free" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [RuntimeError, ValueError, KeyError, OSError])
def test_a_full_disk_is_named_under_any_error_that_hdf5_raises(monkeypatch, capsys, kind):
    def write(*_, **__):
        error = kind(f"Unable to write (file write failed: errno = {errno.ENOSPC}, error message = '…')")
        error.add_note("Error raised while writing key 'X'")
        raise error

    monkeypatch.setattr(ad.AnnData, "write_h5ad", write)
    assert main(QUICKLY) == 2
    message = capsys.readouterr().err
    assert os.strerror(errno.ENOSPC) in message
    assert "Rename" not in message


def test_the_report_and_the_plot_take_genes_by_their_symbols(folder, adata):
    genes = pd.DataFrame({"symbol": ["CD3E", "LYZ"]}, ["ENSG1", "ENSG2"])
    ad.AnnData(adata.obsm["X_pca"][:, :2], adata.obs, genes, obsm=dict(adata.obsm)).write_h5ad("in.h5ad")
    (folder / "page.html").write_text("old")
    flags = "--use-rep X_pca --key-added mine --plot map.png --report page.html --overwrite --gene-symbols symbol"
    assert main([*QUICKLY, *flags.split(), "--color", "LYZ", "--color", "label"]) == 0
    assert [ax.get_title() for ax in plt.gcf().axes if ax.get_title()] == ["LYZ", "label"]
    page = (folder / "page.html").read_text("utf-8")
    assert all(text in page for text in ["<h3>mine</h3>", "these genes: LYZ."])
    assert list(ad.read_h5ad("out.h5ad").obs) == ["label"]


def test_an_unexpected_error_is_one_line_too(monkeypatch, capsys):
    monkeypatch.setattr(scgsne.tl, "gsne", lambda *_, **__: 1 / 0)
    assert main(QUICKLY) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError" in line


def test_coordinates_keep_every_name_as_text(adata, capsys):
    odd = ["007", "1e5", "NA", "a,b", 'say "hi"', "γδ T", "two\nlines", " padded ", "-1", "#1", "=1+1", "@x", "-/-_AAC"]
    adata.obs_names = [*odd, *adata.obs_names[len(odd) :]]
    adata.write_h5ad("in.h5ad")
    assert main([*QUICKLY, "--coordinates", "map.csv", "--key-added", "X_umap", "--n-components", "3"]) == 0
    with Path("map.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["Barcode", "gsne_1", "gsne_2", "gsne_3"]
    assert [row[0] for row in rows] == [f"'{name}" if name in odd[-3:] else name for name in adata.obs_names]
    np.testing.assert_array_equal(np.float32([row[1:] for row in rows]), ad.read_h5ad("out.h5ad").obsm["X_umap"])
    assert "3 cell names" in capsys.readouterr().err


@pytest.mark.usefixtures("no_fit")
@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_coordinates_of_cells_with_one_name_are_refused(adata, capsys):
    adata.obs_names = ["twice", "twice", *adata.obs_names[2:]]
    adata.write_h5ad("in.h5ad")
    assert main([*QUICKLY, "--coordinates", "map.csv"]) == 2
    assert "'twice' is repeated" in capsys.readouterr().err


def test_a_query_is_placed_on_a_study_and_keeps_its_own_labels(folder, adata):
    query = cells(adata.obsm["X_pca"][:40] + 0.01)
    query.obs["label"] = pd.Categorical(["mine"] * 40)
    query.write_h5ad("query.h5ad")
    assert main(QUICKLY) == 0
    flags = "--labels label --plot map.png --color predicted_label --color gsne_novel --coordinates map.csv --threads 1"
    assert main(["query.h5ad", "--reference", "out.h5ad", "-o", "placed.h5ad", *flags.split()]) == 0
    scgsne.tl.project(query, ad.read_h5ad("out.h5ad"), obs={"label": "predicted_label"})
    placed = ad.read_h5ad("placed.h5ad")
    assert placed.obs.to_dict() == query.obs.to_dict()
    np.testing.assert_array_equal(placed.obsm["X_gsne"], query.obsm["X_gsne"])
    np.testing.assert_allclose(pd.read_csv("map.csv", index_col=0), query.obsm["X_gsne"], rtol=1e-6)
    assert (folder / "map.png").exists()


@pytest.mark.filterwarnings("ignore:Counts will not be enough")
def test_a_made_reference_gives_all_its_labels_and_its_own_map(adata):
    adata.obsm["X_umap"], adata.obs["batch"] = map_of(adata, n_iter=100), pd.Categorical(list("xy") * 50)
    scgsne.pp.make_reference(adata, basis="umap", obs=["label", "batch"]).write_h5ad("reference.h5ad")
    query = cells(adata.obsm["X_pca"][:40] + 0.01)
    query.obs["batch"] = 1
    query.write_h5ad("query.h5ad")
    flags = "-o out.h5ad --coordinates map.csv --plot map.svg --color label"
    assert main(["query.h5ad", "--reference", "reference.h5ad", *flags.split()]) == 0
    placed = ad.read_h5ad("out.h5ad").obs
    assert list(placed["label"]) == list(adata.obs["label"][:40])
    assert (set(placed["batch"]), set(placed["predicted_batch"])) == ({1}, {"x", "y"})
    assert list(pd.read_csv("map.csv")) == ["Barcode", "umap_1", "umap_2"]
    assert plt.gcf().axes[0].get_xlabel() == "UMAP1"


def test_output_in_a_narrow_encoding_fails_no_run(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["in.h5ad", "-o", "γδ.h5ad", "--n-iter", "5"]) == 0
    assert rb"\u03b3\u03b4.h5ad" in stream.buffer.getvalue()


def hold_open(monkeypatch, name):
    """Windows moves nothing to or from a file that a program holds open."""

    def guarded(move):
        def unless_held(source, target):
            if name in (source.name, target.name):
                raise PermissionError(errno.EACCES, "Access is denied")
            return move(source, target)

        return unless_held

    for method in ("rename", "replace"):
        monkeypatch.setattr(Path, method, guarded(getattr(Path, method)))


@pytest.mark.parametrize("held", ["out.h5ad", "map.csv"])
def test_a_file_that_is_held_open_costs_no_result(folder, monkeypatch, capsys, held):
    (folder / held).write_text("old")
    hold_open(monkeypatch, held)
    assert main([*QUICKLY, "--coordinates", "map.csv", "--plot", "map.svg", "--overwrite"]) == 2
    assert (kept := held.replace(".", "_2.")) in capsys.readouterr().err
    assert (folder / held).read_text() == "old"
    assert not list(folder.glob(".scgsne*"))
    assert "X_gsne" in ad.read_h5ad(kept if held == "out.h5ad" else "out.h5ad").obsm
    assert held == "out.h5ad" or (len(pd.read_csv(kept)) == 100 and (folder / "map.svg").exists())


@pytest.mark.parametrize(("held", "kept"), [("out.zarr", "out_2.zarr"), ("draft.zarr", ".scgsne-*/draft.zarr")])
def test_a_store_that_is_held_open_is_kept_with_the_old_one(folder, monkeypatch, held, kept):
    (folder / "out.zarr" / "old").mkdir(parents=True)
    hold_open(monkeypatch, held)
    with pytest.raises(OSError, match="is kept as") as caught, replacing(folder / "out.zarr") as draft:
        (draft / "new").mkdir(parents=True)
    (new,) = folder.glob(f"{kept}/new")
    assert str(new.parent) in str(caught.value)
    assert (folder / "out.zarr" / "old").exists()


def test_a_draft_has_its_folders_rights_unless_it_replaces_a_file(folder):
    (folder / "plain").mkdir()
    with replacing(folder / "page.html") as draft:
        assert draft.parent.stat().st_mode == (folder / "plain").stat().st_mode
        draft.touch()
    with replacing(folder / "page.html") as draft:
        assert os.name == "nt" or not draft.parent.stat().st_mode & 0o077
        draft.touch()


def test_an_unwritable_folder_is_tried_once(monkeypatch, capsys):
    def refuse(path, *_):
        tried.append(path)
        raise PermissionError(errno.EACCES, "Access is denied")

    tried = []
    monkeypatch.setattr(os, "mkdir", refuse)
    assert main(QUICKLY) == 2
    assert len(tried) == 1
    assert "Cannot write to the folder" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="needs a disk that tells cases apart")
@pytest.mark.parametrize(
    ("is_blind", "twin", "status", "written"),
    [(True, "Label", 2, []), (True, "GSNE", 2, ["out.h5ad"]), (False, "Label", 0, ["out.zarr"])],
)
def test_names_that_a_disk_confuses_break_no_zarr_store(
    folder, adata, monkeypatch, capsys, is_blind, twin, status, written
):
    (adata.obs if twin == "Label" else adata.uns)[twin] = 1
    monkeypatch.setattr(ad.AnnData, "write_zarr", lambda _, path, **__: path.mkdir())  # which takes seconds
    adata.write_h5ad("in.h5ad")
    if is_blind:
        monkeypatch.setattr(
            Path,
            "exists",
            lambda path: (
                path.name.lower() in {other.name.lower() for other in path.parent.glob("*")} or os.path.lexists(path)
            ),
        )
    assert main(["in.h5ad", "-o", "out.zarr", "--n-iter", "5"]) == status
    assert f"{twin!r}" in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["in.h5ad", *written]


@pytest.mark.parametrize("name", ["out.h5ad", "out.zarr"])
def test_it_overwrites_only_when_told_and_keeps_the_mode(folder, name):
    assert main(["in.h5ad", "-o", name, "--n-iter", "5"]) == 0
    (folder / name).chmod(0o700)
    first = contents(folder)
    assert main(["in.h5ad", "-o", name, "--lam", "1"]) == 2
    assert contents(folder) == first
    assert main(["in.h5ad", "-o", name, "--lam", "1", "--n-iter", "5", "--overwrite"]) == 0
    assert getattr(ad, f"read_{name[4:]}")(name).uns["gsne"]["params"]["lam"] == 1
    assert {path.name for path in folder.iterdir()} == {"in.h5ad", name}
    assert os.name == "nt" or (folder / name).stat().st_mode & 0o777 == 0o700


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
        ("in.h5ad -o out.h5ad --anchor absent.h5ad", "does not exist"),
        ("in.h5ad -o out.h5ad --anchor broken.h5ad", "Cannot read"),
        ("in.h5ad -o out.h5ad --anchor papers.zarr", "Cannot read"),
        ("in.h5ad -o out.h5ad --anchor in.h5ad", "no g-SNE map"),
        ("in.h5ad -o counts.h5ad --anchor counts.h5ad --overwrite", "would change counts.h5ad"),
        ("in.h5ad -o out.h5ad --anchor-weight 2", "need --anchor"),
        ("in.h5ad -o out.h5ad --density -1", "--density"),
        ("in.h5ad -o out.h5ad --report page.txt", ".html"),
        ("in.h5ad -o out.h5ad --report old.html", "old.html exists"),
        ("in.h5ad -o out.h5ad --report page.html --n-components 3", "2-D maps only"),
        ("in.h5ad -o out.h5ad --report page.html --color absent", "'label'"),
        ("in.h5ad -o out.h5ad --gene-symbols symbol", "needs --color"),
        ("counts.h5ad -o out.h5ad --use-rep X --plot map.png --color G5", "--gene-symbols 'symbol'"),
        ("counts.h5ad -o out.h5ad --use-rep X --plot map.png --color G5 --gene-symbols absent", "'symbol'"),
        ("in.h5ad -o out.h5ad --n-pcs 13", "Lower --n-pcs"),
        ("in.h5ad -o out.h5ad --threads 0", "--threads"),
        ("in.h5ad -o out.h5ad --seed -1", "--seed"),
        ("in.h5ad -o out.h5ad --floor low", "--floor"),
        ("in.h5ad -o out.h5ad --key-added X_pca", "another --key-added"),
        ("in.h5ad -o out.h5ad --check absent", "'label'"),
        ("in.h5ad -o out.h5ad --loops --plot old.png", "old_loops.png exists"),
        ("counts.h5ad -o out.h5ad --use-rep X --plot map.png --color twice", "var_names_make_unique"),
        ("in.h5ad -o out.h5ad --coordinates map.txt", ".csv"),
        ("in.h5ad -o out.h5ad --coordinates old.csv", "old.csv exists"),
        ("--coordinates map.csv", "need an input"),
        ("in.h5ad -o out.h5ad --cell-names", "needs --report"),
        ("in.h5ad -o out.h5ad --labels label", "need --reference"),
        ("in.h5ad -o out.h5ad --reference absent.h5ad", "does not exist"),
        ("in.h5ad -o out.h5ad --reference broken.h5ad", "Cannot read"),
        ("in.h5ad -o out.h5ad --reference counts.h5ad --lam 0", "--reference takes no"),
        ("in.h5ad -o counts.h5ad --reference counts.h5ad --overwrite", "would change counts.h5ad"),
        ("broken.h5ad -o out.h5ad", "Cannot read"),
        ("papers.zarr -o out.h5ad", "Cannot read"),
        ("counts.h5ad -o out.h5ad", "sc.pp.normalize_total"),
    ],
)
@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_mistake_is_one_line_and_changes_no_file(folder, capsys, command, message):
    (folder / "broken.h5ad").write_bytes((folder / "in.h5ad").read_bytes()[:5000])
    (folder / "link.h5ad").symlink_to("in.h5ad")
    (folder / "papers.zarr").mkdir()
    (folder / "old_loops.png").touch()
    (folder / "old.html").touch()
    (folder / "old.csv").touch()
    genes = pd.DataFrame({"symbol": [f"G{number}" for number in range(80)]}, ["twice", "twice", *map(str, range(78))])
    ad.AnnData(sparse.csr_matrix(np.abs(clusters(30, 80)).round()), var=genes).write_h5ad("counts.h5ad")
    before = contents(folder)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(folder) == before


def run_with_a_fault_in_the_last_write(name, fault, ignored):
    """Run in a forked process, which needs no imports and may be killed."""
    resource = pytest.importorskip("resource")
    command, method = os.getpid(), f"write_{name[4:]}"
    write = getattr(ad.AnnData, method)

    def failing(adata, path, **options):
        is_last = "X_gsne" in adata.obsm
        if is_last and fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        write(adata, path, **options)
        if is_last and fault != "full disk":
            if not ignored:
                os.truncate(path, 100)
            os.kill(command, getattr(signal, fault))
            time.sleep(0.3)

    setattr(ad.AnnData, method, failing)
    signal.signal(signal.SIGHUP, signal.SIG_IGN if ignored else signal.SIG_DFL)
    sys.exit(main(["in.h5ad", "-o", name, "--overwrite", "--n-iter", "5"]))


def exit_status(name, fault, ignored=False):
    process = multiprocessing.get_context("fork").Process(
        target=run_with_a_fault_in_the_last_write, args=(name, fault, ignored)
    )
    process.start()
    process.join(120)
    process.kill()
    return process.exitcode


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("name", "fault", "status"),
    [
        ("old.h5ad", "full disk", 2),
        ("old.zarr", "full disk", 2),
        ("old.h5ad", "SIGTERM", 130),
        ("old.h5ad", "SIGHUP", 130),
        ("old.h5ad", "SIGKILL", -9),
    ],
)
def test_a_failed_write_leaves_the_old_files(folder, adata, capfd, name, fault, status):
    getattr(adata, f"write_{name[4:]}")(name)
    before = contents(folder)
    assert exit_status(name, fault) == status
    after = contents(folder)
    assert before.items() <= after.items()
    if status > 0:
        assert after == before
        (line,) = capfd.readouterr().err.splitlines()
        assert ("Make room" in line) == (fault == "full disk")


@pytest.mark.subprocess
def test_under_nohup_a_closed_terminal_stops_nothing():
    assert exit_status("new.h5ad", "SIGHUP", ignored=True) == 0
    assert "X_gsne" in ad.read_h5ad("new.h5ad").obsm


@pytest.mark.subprocess
def test_ctrl_c_during_the_imports_is_one_line():
    script = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] == "numpy" and signal.raise_signal(signal.SIGINT))
runpy.run_module("scgsne", run_name="__main__")
"""
    result = run_python("-c", script)
    assert (result.returncode, result.stderr) == (130, "scgsne: error: Interrupted.\n")


@pytest.mark.subprocess
def test_the_demo_spares_an_earlier_picture(folder):
    (folder / "gsne_demo.png").write_text("mine")
    result = run_python("-m", "scgsne", env={"OMP_NUM_THREADS": "1"})  # t-SNE's threads crawl on a busy machine
    assert result.returncode == 0, result.stderr
    scores = {line.split()[0]: float(line.split()[3]) for line in result.stdout.splitlines() if "-SNE" in line}
    assert scores["g-SNE"] > scores["t-SNE"] + 0.1
    assert (folder / "gsne_demo.png").read_text() == "mine"
    assert "<h3>t-SNE</h3>" in (folder / "gsne_demo.html").read_text("utf-8")
    assert (folder / "gsne_demo_2.png").read_bytes().startswith(b"\x89PNG")
