"""Errors for the options that a user brings from `sc.tl.umap`, which name what to pass here."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from .._errors import UnknownOptionError

Options = ParamSpec("Options")
Result = TypeVar("Result")

_LOOSER = "Raise `pressure` for looser clusters, or lower it for denser ones."
_COUNTERPARTS = {
    **dict.fromkeys(("min_dist", "a", "b"), _LOOSER),
    "spread": "Raise `exaggeration` for wider gaps between clusters, or `pressure` for looser clusters.",
    "maxiter": "Pass `n_iter`.",
    "alpha": "Pass `learning_rate`.",
    **dict.fromkeys(("gamma", "negative_sample_rate"), "Lower `exaggeration` for more repulsion."),
    "metric": "The metric is that of the graph: pass it to `sc.pp.neighbors`.",
}


def naming_counterparts(tool: Callable[Options, Result]) -> Callable[Options, Result]:
    @wraps(tool)
    def checked(*arguments: Options.args, **options: Options.kwargs) -> Result:
        for name in options:
            if name in _COUNTERPARTS:
                raise UnknownOptionError(f"`{name}` is an option of UMAP, and not of g-SNE. {_COUNTERPARTS[name]}")
        return tool(*arguments, **options)

    return checked
