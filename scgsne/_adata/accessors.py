"""anndata's accessors, which scanpy takes from 1.13 on: `A.obsm["X_pca"]`, or as text `"obsm.X_pca"`."""

import re
from ast import literal_eval
from collections.abc import Container
from typing import Any

_ENTRY = re.compile(r"""A\.(\w+)(?:\[('[^']*'|"[^"]*")\])?""")  # how one prints, if it names a whole entry


def plain_key(key: Any, section: str, present: Container[Any] = ()) -> Any:
    """Return the name of an entry of `section`, however it was written. A name that is `present` stands as it is.

    An accessor of another section becomes text, such as `"layers.counts"`, and anything else is returned unchanged.
    """
    if type(key).__module__.startswith("anndata.acc") and (parts := _ENTRY.fullmatch(repr(key))):
        place, name = parts[1], parts[2] and literal_eval(parts[2])
        return place if name is None else name if place == section else f"{place}.{name}"
    return key.removeprefix(f"{section}.") if isinstance(key, str) and key not in present else key
