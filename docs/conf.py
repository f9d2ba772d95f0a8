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
