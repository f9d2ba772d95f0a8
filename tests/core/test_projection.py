import numpy as np
import pytest
from scipy.spatial.distance import cdist

from scgsne import GSNE, tl

from .. import oracle
from ..helpers import cells, clusters, embedded


@pytest.mark.parametrize(
    ("lam", "floor", "exaggeration", "n_components"),
    [(0, 1.0, 1, 2), (5, 1.0, 1, 2), (5, 50.0, 1, 2), (5, 50.0, 2, 2), (5, 50.0, 1, 3)],
)
def test_a_new_cell_rests_at_a_minimum_of_its_cost(lam, floor, exaggeration, n_components):
    points = clusters(440).astype(np.float64)
    reference, query, n = points[:400], points[400:], 400
    options = {"floor": floor, "exaggeration": exaggeration, "n_components": n_components}
    fitted = GSNE(lam, rescale=False, clip_quantile=None, **options).fit(reference)
    embedding = fitted.embedding_.astype(np.float64)
    z = (1 / (1 + oracle.squared(embedding))).sum() - n
    z_hat_x, z_hat_y = (1 + oracle.squared(reference)).sum() - n, (floor + oracle.squared(embedding)).sum() - n * floor

    residuals = []
    for cell, position in zip(query, fitted.transform(query), strict=True):
        in_data = cdist([cell], reference, "sqeuclidean")[0]
        nearest = np.argsort(in_data)[:14]
        p = oracle.calibrated(in_data[nearest], 7)

        def cost(y, in_data=in_data, nearest=nearest, p=p):
            d2 = ((y - embedding) ** 2).sum(axis=1)
            wide = (floor + d2) / z_hat_y - (1 + in_data) / z_hat_x * np.log(floor + d2)
            return exaggeration * p @ np.log1p(d2[nearest]) + n * (1 / (1 + d2) / z + lam * wide).sum()

        residuals.append(np.linalg.norm(oracle.slope(cost, position.astype(np.float64))))
    assert np.median(residuals) < 0.03  # each term's own slope is 0.1 to 1
    assert max(residuals) < 0.1


@pytest.mark.parametrize(("n_reference", "n_components"), [(300, 2), (6000, 2), (300, 3)])
def test_a_cell_is_placed_alike_in_any_company(n_reference, n_components):
    points = clusters(n_reference + 700)
    fitted, query = GSNE(n_iter=100, n_components=n_components).fit(points[:n_reference]), points[n_reference:]
    together = fitted.transform(query)
    np.testing.assert_array_equal(fitted.transform(query[::-1])[::-1], together)
    np.testing.assert_array_equal(
        np.vstack([fitted.transform(part) for part in np.split(query, [1, 8, 600])]), together
    )


def test_a_wild_cell_stays_near_the_map(points):
    fitted = GSNE(clip_quantile=None).fit(points)
    assert np.abs(fitted.transform(points[:3] * 1e30)).max() < 2 * np.abs(fitted.embedding_).max()


def test_a_new_cell_is_denoised_by_its_neighbours():
    points = clusters(440).astype(np.float64)
    reference, query, n = points[:400], points[400:], 400
    fitted = embedded(cells(reference), floor=50)
    embedding, lam = fitted.obsm["X_gsne"].astype(np.float64), 5 * fitted.uns["gsne"]["params"]["ease"]
    targets = oracle.normalized(
        1 + oracle.squared(oracle.prepared(oracle.denoised(oracle.affinities(reference, 20, 24), reference)))
    )
    z, z_hat_y = (1 / (1 + oracle.squared(embedding))).sum() - n, (50 + oracle.squared(embedding)).sum() - n * 50
    for cell, position in zip(query, tl.project(cells(query), fitted, copy=True).obsm["X_gsne"], strict=True):
        in_data = cdist([cell], reference, "sqeuclidean")[0]
        nearest = np.argsort(in_data)[:14]
        p = oracle.calibrated(in_data[nearest], 7)

        def cost(y, nearest=nearest, p=p):
            d2 = ((y - embedding) ** 2).sum(axis=1)
            wide = (50 + d2) / z_hat_y - p @ targets[nearest] * np.log(50 + d2)
            return (
                fitted.uns["gsne"]["params"]["exaggeration"] * p @ np.log1p(d2[nearest])
                + n * (1 / (1 + d2) / z + lam * wide).sum()
            )

        assert np.linalg.norm(oracle.slope(cost, position.astype(np.float64))) < 0.1


def test_a_fitted_cell_stays_where_it_is(points):
    fitted = GSNE(n_iter=50).fit(points)
    np.testing.assert_array_equal(fitted.transform(points), fitted.embedding_)
