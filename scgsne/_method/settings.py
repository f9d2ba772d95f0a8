"""The options of a g-SNE run, checked once."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from .. import _regimes as regimes
from .._checks import as_choice, as_flag, as_integer, as_number, as_seed, is_word, require_cells
from .._errors import InputError

MAX_EDGES = 300_000_000  # about 12 GB while P is symmetrised
NEIGHBORS_PER_PERPLEXITY = 3
_HUGE = 1e12  # keeps every product of options inside float32


class TensionShape(NamedTuple):
    """The constants of `terms/tension.py`."""

    strength: float  # β at λ = 5
    slack: float  # u₀
    reach: float  # u₁
    budget: float  # B
    is_even: bool  # all edges count alike, and not by their p
    fades: bool  # on few cells


_LEVELLING_TENSION = TensionShape(1200.0, 0.3, 0.05, 0.004, is_even=True, fades=True)


@dataclass(frozen=True)
class Defaults:
    """What differs between the default method, that of release 0.2 and the published one."""

    denoise: bool = True
    tension: float = 1.0
    floor: float | Literal["auto"] = "auto"
    n_iter: int = 400
    widens_graph: bool = True  # to 30 neighbours; else a stored graph keeps its width, and a search finds 14
    takes_graph_weights: bool = True  # those of bbknn, in place of calibrated ones
    takes_shortcuts: bool = True  # a sketch, one repulsion for two iterations, and a mesh that is padded less
    tension_shape: TensionShape = _LEVELLING_TENSION
    has_three_stages: bool = True  # clusters gather in a middle stage, and the global term may be eased in the last
    faces_by_cells: bool = True  # else the map faces as the signs of the principal components have it


_RELEASE_0_2 = Defaults(
    n_iter=500,
    tension_shape=TensionShape(140.0, 0.02, math.inf, 0.003, is_even=False, fades=False),
    has_three_stages=False,
    faces_by_cells=False,
)
_PUBLISHED = replace(
    _RELEASE_0_2,
    denoise=False,
    tension=0.0,
    floor=1.0,
    widens_graph=False,
    takes_graph_weights=False,
    takes_shortcuts=False,
)
_FLAVORS = {"0.3": Defaults(), "0.2": _RELEASE_0_2}
_DEFAULTED = ("denoise", "tension", "floor", "n_iter")  # options that are taken from the above if they are None


@dataclass(frozen=True)
class Settings:
    """All options but λ, which a sweep varies, as values that `uns` can store. `scgsne.tl.gsne` documents each."""

    n_components: int = 2
    perplexity: float | None = None
    n_neighbors: int | None = None
    denoise: bool = True
    tension: float = 1.0
    density: float = 0.0
    anchor_weight: float | None = None  # None without an anchor
    exaggeration: float = 1.0
    floor: float | Literal["auto", "fit"] = "auto"
    rescale: bool = True
    clip_quantile: float | None = 0.82
    n_iter: int = Defaults.n_iter
    early_exaggeration: float = 4.0
    learning_rate: float | Literal["auto"] = "auto"
    method: str = "auto"
    flavor: str = "0.3"
    random_state: int = 0
    ease: float = 1.0  # no option: the factor on the global term that a run resolves for its last stage

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        """Build from the entries of `options` that name a field. None asks for the default of what the paper lacks."""
        given = {name: options[name] for name in CHECKS if name in options}
        given = {name: value for name, value in given.items() if value is not None or name not in _DEFAULTED}
        settings = cls(**{name: CHECKS[name](value) for name, value in given.items()})
        defaults = {name: getattr(settings.defaults, name) for name in _DEFAULTED if name not in given}
        settings = replace(settings, **defaults)
        if settings.n_neighbors and settings.perplexity and settings.perplexity >= settings.n_neighbors:
            raise InputError(
                f"perplexity={settings.perplexity:g} needs more than n_neighbors={settings.n_neighbors}. "
                "Leave one of them out."
            )
        if settings.n_components == 3 and settings.method == "fft":
            raise InputError("method='fft' makes 2-D maps only. Use method='auto' with n_components=3.")
        return settings

    @property
    def defaults(self) -> Defaults:
        """Two options together ask for the cost of the paper, with nothing added."""
        return _PUBLISHED if not self.rescale and self.clip_quantile is None else _FLAVORS[self.flavor]

    @property
    def takes_shortcuts(self) -> bool:
        return self.method == "auto" and self.defaults.takes_shortcuts

    def require_size(self, n_cells: int, name: str) -> None:
        """Refuse a number of cells that these settings cannot serve, before any of them is read."""
        require_cells(n_cells, name)
        if self.perplexity and n_cells * min(NEIGHBORS_PER_PERPLEXITY * self.perplexity, n_cells) > MAX_EDGES:
            raise InputError(
                f"perplexity={self.perplexity:g} on {n_cells:,} cells needs more than the limit of {MAX_EDGES:,} "
                f"edges. The largest allowed is {MAX_EDGES // (NEIGHBORS_PER_PERPLEXITY * n_cells)}."
            )
        if self.n_neighbors and n_cells * min(self.n_neighbors, n_cells) > MAX_EDGES:
            raise InputError(
                f"n_neighbors={self.n_neighbors} on {n_cells:,} cells is past the limit of {MAX_EDGES:,} edges. "
                f"The largest allowed is {MAX_EDGES // n_cells}."
            )
        if n_cells > regimes.MAX_EXACT_CELLS and self.method == "exact":
            raise InputError(
                f"method='exact' visits all pairs and is limited to {regimes.MAX_EXACT_CELLS:,} cells; "
                f"{name} has {n_cells:,}. Use method='auto', or a subsample."
            )

    def uses_all_pairs(self, n_cells: int) -> bool:
        return (
            n_cells <= regimes.ALL_PAIRS_CELLS[self.n_components] if self.method == "auto" else self.method == "exact"
        )


def as_lam(value: object, name: str, also: str = "") -> float:
    return as_number(name, value, 0, 1e6, also=also)


def as_lam_or_auto(value: object) -> float | Literal["auto"]:
    return "auto" if is_word(value, "auto") else as_lam(value, "lam", also="'auto'")


def _number_or(specials: list[str | None], name: str, low: float, high: float) -> Any:
    def check(value: object) -> float | str | None:
        for special in specials:
            if value is None if special is None else is_word(value, special):
                return special
        return as_number(name, value, low, high, also=" or ".join(map(repr, specials)))

    return check


CHECKS = {
    "n_components": lambda value: as_integer("n_components", value, 2, 3),
    "perplexity": _number_or([None], "perplexity", 1, _HUGE),
    "n_neighbors": lambda value: None if value is None else as_integer("n_neighbors", value, 2),
    "denoise": lambda value: as_flag("denoise", value),
    "tension": lambda value: as_number("tension", int(value) if isinstance(value, bool) else value, 0, 100),
    "density": lambda value: as_number("density", int(value) if isinstance(value, bool) else value, 0, 10),
    "anchor_weight": lambda value: as_number("anchor_weight", value, 0, 1000),
    "flavor": lambda value: as_choice("flavor", value, tuple(_FLAVORS)),
    "exaggeration": lambda value: as_number("exaggeration", value, 1, 100),
    "floor": _number_or(["auto", "fit"], "floor", 1e-6, _HUGE),
    "rescale": lambda value: as_flag("rescale", value),
    "clip_quantile": _number_or([None], "clip_quantile", 0.01, 1),
    "n_iter": lambda value: as_integer("n_iter", value, 1),
    "early_exaggeration": lambda value: as_number("early_exaggeration", value, 1, 1e6),
    "learning_rate": _number_or(["auto"], "learning_rate", 1e-30, 1e30),
    "method": lambda value: as_choice("method", value, ("auto", "fft", "exact")),
    "random_state": as_seed,
}
