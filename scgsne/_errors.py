"""What scgsne raises and warns about."""

import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parent


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause and the fix."""


class MissingKeyError(InputError, KeyError):
    """An input error that can also be caught as the KeyError that scanpy raises."""

    __str__ = InputError.__str__  # KeyError would wrap the message in quotes


class UnknownOptionError(InputError, TypeError):
    """An input error that can also be caught as the TypeError that Python raises."""


class CollapseWarning(UserWarning):
    """The global term has pressed the map into a blob, at the cost of its neighbourhoods."""


def missing_key(key: object, place: str, present: Iterable[object]) -> MissingKeyError:
    listed = ", ".join(map(repr, present)) or "none"
    return MissingKeyError(f"{key!r} is not in {place}. Compute it first, or use one of the keys there: {listed}.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
