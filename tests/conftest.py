import io

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from scgsne._fast.runtime.workers import Workers

from . import quick_start  # noqa: F401
from .helpers import cells, clusters

# isort: split
import scanpy as sc

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def workers():
    with Workers(2) as pool:
        yield pool


@pytest.fixture
def points():
    return clusters()


@pytest.fixture(scope="session")
def _adata():
    data = cells(clusters())
    data.obs["label"] = [f"type {i % 5}" for i in range(data.n_obs)]
    data.obs["label"] = data.obs["label"].astype("category")
    sc.pp.neighbors(data, use_rep="X_pca")
    return data


@pytest.fixture
def adata(_adata):
    """Five clusters in `X_pca`, with scanpy's graph."""
    return _adata.copy()


@pytest.fixture(scope="session")
def _pbmc():
    return sc.datasets.pbmc68k_reduced()


@pytest.fixture
def pbmc(_pbmc):
    return _pbmc.copy()


@pytest.fixture
def log():
    """What scanpy's log receives at verbosity `info`."""
    before, stream = (sc.settings.verbosity, sc.settings.logfile), io.StringIO()
    sc.settings.logfile, sc.settings.verbosity = stream, 2
    yield stream
    sc.settings.verbosity, sc.settings.logfile = before
