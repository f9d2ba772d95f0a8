"""Preprocessing: a reference to publish, and what new cells need before they can join it."""

from ._make_reference import make_reference
from ._project_pca import project_pca

__all__ = ["make_reference", "project_pca"]
