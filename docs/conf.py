from pathlib import Path

import scanpy as sc

import scgsne

project = "scgsne"
release = scgsne.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks hold their output, and .ci/run executes them


def write_example_report(app, error):
    """The page that report.md links to. It is made anew by each build, so it is never out of date."""
    if error is None and app.builder.format == "html":
        adata = sc.datasets.pbmc68k_reduced()
        scgsne.tl.gsne(adata)
        shown = {"groupby": "bulk_labels", "color": ["phase", "CD3D", "CD79A", "LYZ"], "title": "700 blood cells"}
        scgsne.pl.report(adata, Path(app.outdir, "example_report.html"), bases=["gsne", "umap"], **shown)


def setup(app):
    app.connect("build-finished", write_example_report)
