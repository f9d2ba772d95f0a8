"""The report's size, and the time to write it and to draw it.

python benchmarks/report.py PATH       against the checkout of release 0.3.0 at PATH
python benchmarks/report.py --picture  remakes the screenshot in the README
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scanpy as sc
from common import ROOT, THREADS, interleaved, kept, load, publish, serve
from playwright.sync_api import sync_playwright

import scgsne

MOST_MEGABYTES = {"stephenson_pbmc": 5, "bodenmiller_cytof": 15}
MOST_WRITING, MOST_DRAWING = 2, 1.2
# Release 0.3.0 needs WebGL, which the first flag gives it without a graphics card.
FLAGS = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]
SERVER = """
import sys, time, anndata, scgsne
for line in sys.stdin:
    source, target = line.strip().split("|")
    adata, began = anndata.read_h5ad(source), time.perf_counter()
    colors = [column for column in ("batch", "condition") if column in adata.obs]
    scgsne.pl.report(adata, target, groupby="label", color=colors, n_jobs=int(sys.argv[1]))
    print(time.perf_counter() - began, flush=True)
"""
sc.settings.verbosity = 0


@kept
def umap_of(name):
    adata = load(name)
    sc.pp.neighbors(adata, use_rep="X_pca")
    sc.tl.umap(adata)
    return adata.obsm["X_umap"]


def with_two_maps(adata):
    """They have no records, which an earlier release would refuse. A t-SNE is as large in the file as a UMAP."""
    for key, options in {"X_gsne": {}, "X_tsne": {"lam": 0}}.items():
        adata.obsm[key] = scgsne.GSNE(n_jobs=THREADS, **options).fit_transform(adata.obsm["X_pca"])
    return adata


def written(server, source, target):
    print(f"{source}|{target}", file=server.stdin)
    return float(server.stdout.readline())


def draw(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector('#maps[aria-busy="false"]', timeout=300_000)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def against(checkout, page, folder):
    rows, missed, source, files = [], [], folder / "cells.h5ad", [folder / "ours.html", folder / "theirs.html"]
    with serve(ROOT, SERVER) as ours, serve(checkout, SERVER) as theirs:
        for name, most in MOST_MEGABYTES.items():
            adata = with_two_maps(load(name))
            for part in [adata] if rows else [adata[::8].copy(), adata]:  # the first pays for imports and compiling
                part.write_h5ad(source)
                writing = [written(server, source, file) for server, file in zip((ours, theirs), files, strict=True)]
            times, _ = interleaved({file: partial(draw, page, file) for file in files}, 3)
            drawing, size = [np.median(times[file]) for file in files], files[0].stat().st_size / 1e6
            rows.append({"data": name, "cells": f"{adata.n_obs:,}", "file, MB": f"{size:.1f}"})
            for heading, (now, then) in {"writing": writing, "until drawn": drawing}.items():
                rows[-1][f"{heading}, s (over 0.3.0's)"] = f"{now:.1f} ({now / then:.2f})"
            if size > most or writing[0] > MOST_WRITING * writing[1] or drawing[0] > MOST_DRAWING * drawing[1]:
                missed.append(name)
    publish("report", rows)
    return missed


def picture(page, folder):
    adata, title = load("stephenson_pbmc"), "Blood cells of COVID-19 patients and healthy donors"
    scgsne.tl.gsne(adata, n_jobs=THREADS)
    adata.obsm["X_umap"] = umap_of("stephenson_pbmc")
    draw(page, scgsne.pl.report(adata, folder / "report.html", groupby="label", sample_key="batch", title=title).path)
    viewer = page.locator("#viewer").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1400, "height": viewer["y"] + viewer["height"] + 10}
    page.screenshot(path=ROOT / "docs" / "figures" / "report.png", clip=clip, full_page=True)


def main(part):
    run = picture if part == "--picture" else partial(against, Path(part).resolve())
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        missed = run(browser.new_page(viewport={"width": 1400, "height": 900}), Path(folder))
    if missed:
        sys.exit(f"Over their bounds: {missed}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
