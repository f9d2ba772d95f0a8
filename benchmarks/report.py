"""The size of a report, and the time to write it and to draw it. `--picture` remakes only the README's screenshot."""

import shutil
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import scanpy as sc
from common import ROOT, THREADS, Simulator, cells, kept, load, publish, timed
from playwright.sync_api import sync_playwright

import scgsne

MOST_MEGABYTES = {"stephenson_pbmc": 5, "bodenmiller_cytof": 15}
SIMULATED = (20_000, 200_000)
sc.settings.verbosity = 0


@kept
def umap_of(name):
    adata = load(name)
    sc.pp.neighbors(adata, use_rep="X_pca")
    sc.tl.umap(adata)
    return adata.obsm["X_umap"]


def with_two_maps(adata, umap=None):
    """The second is a UMAP, or else a t-SNE, which is as large in the file and quicker to make."""
    scgsne.tl.gsne(adata, n_jobs=THREADS)
    if umap is None:
        scgsne.tl.gsne(adata, lam=0, key_added="X_tsne", n_jobs=THREADS)
    else:
        adata.obsm["X_umap"] = umap
    return adata


def drawn(browser, path):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.goto(path.as_uri())
    page.wait_for_selector('#maps[aria-busy="false"]', timeout=300_000)
    return page


def measure(name, adata, browser, path):
    colors = [column for column in ("batch", "condition") if column in adata.obs]
    write = partial(scgsne.pl.report, adata, path, groupby="label", color=colors, n_jobs=THREADS)
    tracemalloc.start()  # this run also pays for imports and compiling, so the next is timed
    write()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds, _ = timed(write)
    drawing, page = timed(partial(drawn, browser, path))
    page.close()
    costs = {"file, MB": path.stat().st_size / 1e6, "writing, s": seconds, "arrays at the peak, MB": peak / 1e6}
    return {"data": name, "cells": f"{adata.n_obs:,}", **costs, "until drawn, s": drawing}


def save_picture(adata, browser, path):
    scgsne.pl.report(adata, path, groupby="label", title="Blood cells of COVID-19 patients and healthy donors")
    page = drawn(browser, path)
    page.set_viewport_size({"width": 1400, "height": 1200})
    page.wait_for_timeout(2000)
    viewer = page.locator(".viewer").bounding_box()
    clip = {"x": 0, "y": 0, "width": 1400, "height": viewer["y"] + viewer["height"] + 6}
    page.screenshot(path=ROOT / "docs" / "figures" / "report.png", clip=clip)


def main():
    pbmc = with_two_maps(load("stephenson_pbmc"), umap_of("stephenson_pbmc"))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])
        path = Path(folder, "report.html")
        save_picture(pbmc, browser, path)
        if "--picture" in sys.argv:
            return
        rows = [measure("stephenson_pbmc", pbmc, browser, path)]
        rows.append(measure("bodenmiller_cytof", with_two_maps(load("bodenmiller_cytof")), browser, path))
        for n_cells in SIMULATED:
            points, labels = Simulator().draw(n_cells)
            rows.append(measure("simulated", with_two_maps(cells(points, {"label": labels})), browser, path))

    ratios = {name: rows[-1][name] / rows[-2][name] for name in list(rows[0])[2:]}
    rows.append({"data": "the last over the one before", "cells": "10", **ratios})
    publish(
        "report", [{name: f"{value:.1f}" if name in ratios else value for name, value in row.items()} for row in rows]
    )
    too_large = [row["data"] for row in rows if row["file, MB"] > MOST_MEGABYTES.get(row["data"], float("inf"))]
    if missed := too_large + [name for name, ratio in ratios.items() if ratio > 12]:
        sys.exit(f"Over their bounds: {missed}")


if __name__ == "__main__":
    main()
