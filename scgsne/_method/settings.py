"""The options of a g-SNE run, checked once."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from .. import _regimes as regimes
from .._checks import as_choice, as_flag, as_integer, as_number, as_seed, is_word, require_cells
from .._errors import InputError

MAX_EDGES = 300_000_000  # about 12 GB while P is symmetrised
NEIGHBORS_PER_PERPLEXITY = 3
_HUGE = 1e12  # keeps every product of options inside float32


# What the published method has in place of the defaults below. These options take None for their method's value.
_PUBLISHED: dict[str, Any] = {"denoise": False, "tension": 0.0, "floor": 1.0, "n_iter": 500}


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
    exaggeration: float | None = None  # None leaves these two to the recipe
    pressure: float | None = None
    floor: float | Literal["auto", "fit"] = "auto"
    rescale: bool = True
    clip_quantile: float | None = 0.88
    n_iter: int | None = None  # None leaves it to the recipe
    early_exaggeration: float = 4.0
    learning_rate: float | Literal["auto"] = "auto"
    method: str = "auto"
    random_state: int = 0

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        """Build from the entries of `options` that name a field. None asks for the default of what the paper lacks."""
        given = {name: options[name] for name in CHECKS if name in options}
        given = {name: value for name, value in given.items() if value is not None or name not in _PUBLISHED}
        settings = cls(**{name: CHECKS[name](value) for name, value in given.items()})
        if settings.is_published:
            settings = replace(settings, **{name: _PUBLISHED[name] for name in _PUBLISHED.keys() - given.keys()})
        if settings.n_neighbors and settings.perplexity and settings.perplexity >= settings.n_neighbors:
            raise InputError(
                f"perplexity={settings.perplexity:g} needs more than n_neighbors={settings.n_neighbors}. "
                "Leave one of them out."
            )
        if settings.n_components == 3 and settings.method == "fft":
            raise InputError("method='fft' makes 2-D maps only. Use method='auto' with n_components=3.")
        return settings

    @property
    def is_published(self) -> bool:
        """With its input neither rescaled nor clipped, the cost is the paper's, and nothing is added unasked."""
        return not self.rescale and self.clip_quantile is None

    @property
    def takes_shortcuts(self) -> bool:
        return self.method == "auto" and not self.is_published

    @property
    def drops_strangers(self) -> bool:
        """A perplexity that is given must hold for every cell."""
        return self.perplexity is None and not self.is_published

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
    "exaggeration": _number_or([None], "exaggeration", 1, 100),
    "pressure": _number_or([None], "pressure", 0, 10),
    "floor": _number_or(["auto", "fit"], "floor", 1e-6, _HUGE),
    "rescale": lambda value: as_flag("rescale", value),
    "clip_quantile": _number_or([None], "clip_quantile", 0.01, 1),
    "n_iter": lambda value: as_integer("n_iter", value, 1),
    "early_exaggeration": lambda value: as_number("early_exaggeration", value, 1, 1e6),
    "learning_rate": _number_or(["auto"], "learning_rate", 1e-30, 1e30),
    "method": lambda value: as_choice("method", value, ("auto", "fft", "exact")),
    "random_state": as_seed,
}
