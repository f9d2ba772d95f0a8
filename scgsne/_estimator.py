"""g-SNE as a scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._checks import RandomState, as_choice, as_flag, as_points, as_table, is_word, require_variation
from ._errors import InputError
from ._evaluation.sweep import default_sweep
from ._fast.distances import ANGULAR_METRICS, to_euclidean
from ._fast.runtime.workers import Workers
from ._method.fit import fit_map, warn_if_collapsed
from ._method.inputs.neighbors import find_neighbors
from ._method.inputs.precomputed import Scaling, require_distances
from ._method.inputs.start import Start, given_start
from ._method.problem import Graph, Problem
from ._method.projector import Projector
from ._method.settings import Settings, as_lam_or_auto
from ._migrate import FORMAT_VERSION, raised_estimator
from ._regimes import MAX_EXACT_CELLS


class GSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Global t-SNE on an array, as a scikit-learn estimator.

    The options are those of :func:`scgsne.tl.gsne`, but for these three.

    Parameters
    ----------
    metric
        `"euclidean"`, `"cosine"` or `"correlation"`. With `"precomputed"`, `X` holds the distances between up to
        10,000 cells, and :meth:`transform` takes the distances from each new cell to the fitted ones.
    init
        `"pca"`, `"random"`, or an array that is used as given.
    verbose
        Show a progress bar on long runs.

    Attributes
    ----------
    embedding_ : numpy.ndarray
        The map, a row a cell.
    cost_ : float
        The total cost at the end.
    lam_ : float
        The λ that was used, which `lam="auto"` chooses.

    Examples
    --------
    >>> import scgsne
    >>> from sklearn.datasets import load_iris
    >>> scgsne.GSNE(metric="cosine").fit_transform(load_iris().data).shape
    (150, 2)
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = 5,
        *,
        n_components: int = 2,
        metric: Literal["euclidean", "cosine", "correlation", "precomputed"] = "euclidean",
        perplexity: float | None = None,
        n_neighbors: int | None = None,
        denoise: bool | None = None,
        tension: float | None = None,
        density: float = 0,
        exaggeration: float | None = None,
        pressure: float | None = None,
        floor: float | Literal["auto", "fit"] | None = None,
        rescale: bool = True,
        clip_quantile: float | None = 0.88,
        init: str | np.ndarray = "pca",
        n_iter: int | None = None,
        early_exaggeration: float = 4,
        learning_rate: float | Literal["auto"] = "auto",
        method: Literal["auto", "fft", "exact"] = "auto",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.n_components = n_components
        self.metric = metric
        self.perplexity = perplexity
        self.n_neighbors = n_neighbors
        self.denoise = denoise
        self.tension = tension
        self.density = density
        self.exaggeration = exaggeration
        self.pressure = pressure
        self.floor = floor
        self.rescale = rescale
        self.clip_quantile = clip_quantile
        self.init = init
        self.n_iter = n_iter
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: object = None) -> Self:
        """Embed the rows of `X`. `y` is ignored."""
        settings = Settings.checked(self.get_params(deep=False))
        lam, progress = as_lam_or_auto(self.lam), as_flag("verbose", self.verbose)
        table = as_table(X, "X")
        settings.require_size(table.shape[0], "X")
        metric = as_choice("metric", self.metric, ("euclidean", *ANGULAR_METRICS, "precomputed"))
        if metric == "precomputed" and (table.shape[0] > MAX_EXACT_CELLS or sparse.issparse(table)):
            raise InputError(
                f"metric='precomputed' takes a dense matrix, not a sparse one, for up to {MAX_EXACT_CELLS:,} cells. "
                "Pass the cells' coordinates, or a subsample."
            )
        if isinstance(self.init, str):
            start = Start(as_choice("init", self.init, ("pca", "random")))
        else:
            start = given_start(self.init, "`init`", (table.shape[0], settings.n_components))

        with Workers(self.n_jobs) as workers:
            values, scaling = as_points(table, "X"), None
            if metric == "precomputed":
                require_distances(values, square=True)
                require_variation(values, "X")
                scaling = Scaling.fit(values)
            points = _coordinates(values, metric, scaling)
            require_variation(points, "X")
            graph = Graph.of(
                find_neighbors(points, settings, workers, None if scaling is None else values), settings, workers
            )
            problem = Problem.build(points, graph, start, settings, workers)
            if lam == "auto":
                fit = default_sweep(points, problem, settings, workers, progress=progress).best
            else:
                fit = fit_map(problem, lam, settings, workers, progress=progress)
        warn_if_collapsed(fit)

        validate_data(self, table, skip_check_array=True)  # records the number and names of the features
        self.embedding_, self.cost_, self.lam_ = fit.embedding, fit.cost, fit.model.lam
        self._reference = points.copy(), fit.embedding.copy(), fit.model  # the user may edit theirs
        self._space = metric, scaling
        self._n_features_out = settings.n_components
        return self

    def fit_transform(self, X: Any, y: object = None) -> np.ndarray:
        """Embed the rows of `X` and return the map. `y` is ignored."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> np.ndarray:
        """Place each row of `X` on the fitted map, which stays fixed. See :func:`scgsne.tl.project`."""
        check_is_fitted(self)
        table = as_table(X, "X")
        if table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but GSNE is expecting {self.n_features_in_} features as input."
            )
        validate_data(self, table, reset=False, skip_check_array=True)
        values = as_points(table, "X")
        if self._space[0] == "precomputed":
            require_distances(values, square=False)
        points = _coordinates(values, *self._space)
        with Workers(self.n_jobs) as workers:
            return Projector(*self._reference, workers).positions(points, workers)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(raised_estimator(state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_precomputed = is_word(self.metric, "precomputed")
        tags.input_tags.sparse, tags.input_tags.pairwise = not is_precomputed, is_precomputed
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _coordinates(values: np.ndarray, metric: str, scaling: Scaling | None) -> np.ndarray:
    return to_euclidean(values, metric) if scaling is None else scaling.coordinates(values)
