import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from scgsne import GSNE, InputError

from .helpers import cells, embedded


def test_it_matches_the_scanpy_tool(points):
    fitted, result = GSNE(2, n_iter=50).fit(points), embedded(cells(points), lam=2, n_iter=50)
    np.testing.assert_array_equal(fitted.embedding_, result.obsm["X_gsne"])
    assert fitted.cost_ == result.uns["gsne"]["cost"]["total"]


def test_clone_and_pipeline(points):
    pipeline = make_pipeline(StandardScaler(), GSNE(n_iter=50)).set_params(gsne__lam=1)
    frame = clone(pipeline).set_output(transform="pandas").fit_transform(pd.DataFrame(points))
    assert list(frame.columns) == ["gsne0", "gsne1"]
    np.testing.assert_array_equal(
        frame, GSNE(1, n_iter=50).fit_transform(StandardScaler().fit_transform(pd.DataFrame(points)))
    )


def test_transform_survives_pickling_and_edits_to_the_input(points):
    query, fitted = points[:20] + 0.1, GSNE(n_iter=50).fit(points)
    expected = fitted.transform(query)
    points[:] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(query), expected)


def test_lam_auto(points):
    fitted = GSNE("auto", n_iter=50).fit(points[:80])
    np.testing.assert_array_equal(fitted.embedding_, GSNE(fitted.lam_, n_iter=50).fit_transform(points[:80]))


def test_refusals(points):
    with pytest.raises(NotFittedError):
        GSNE().transform(points)
    with pytest.raises(InputError, match="expecting 12"):
        GSNE(n_iter=5).fit(points).transform(points[:, :3])
    with pytest.raises(InputError, match="init"):
        GSNE(init="paga").fit(points)
    with pytest.raises(InputError, match="one length"):
        GSNE().fit([[1, 2], [3]])
