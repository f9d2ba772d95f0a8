"""What a map leaves in `uns`, and reading it back. docs/stored.md describes the format."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
from anndata import AnnData

from .._checks import as_points
from .._core.distances import to_euclidean
from .._core.inputs.preparation import Preparation
from .._core.model import Model
from .._core.optimize.fit import Fit, is_collapsed
from .._core.runtime.workers import blocks
from .._errors import InputError
from .._version import __version__
from .keys import obsm_key, record_of
from .map_input import MapInput
from .representation import Representation, recorded_representation

FORMAT_VERSION = 2
_MODEL_NUMBERS = ("floor", "z", "z_hat_x", "z_hat_y")


def new_record(params: Mapping[str, Any], **entries: Any) -> dict[str, Any]:
    """Options that are None are left out, since older anndata cannot read them back."""
    return {
        "format_version": FORMAT_VERSION,
        "scgsne_version": __version__,
        "params": {name: value for name, value in params.items() if value is not None},
        **entries,
    }


def require_known_format(record: Mapping[str, Any], key: str) -> None:
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"`uns[{key!r}]` was written by scgsne {record.get('scgsne_version')}. Upgrade to read it.")


def map_record(given: MapInput, fit: Fit) -> dict[str, Any]:
    source, model = given.source, fit.model
    params = {
        "lam": model.lam,
        **asdict(fit.settings),
        **source.representation.params,
        "perplexity": model.perplexity,
        "n_neighbors": model.n_neighbors,
        "graph": "searched" if source.edges is None else "stored",
        "neighbors_key": source.graph.key if source.graph and source.edges else None,
        "init_pos": given.start_name,
        "n_landmarks": None if given.landmarks is None else len(given.landmarks),
    }
    stored_model = {
        **asdict(model.preparation),
        **{name: float(getattr(model, name)) for name in _MODEL_NUMBERS},
        "n_obs": int(source.representation.matrix.shape[0]),
        "fingerprint": _fingerprint(given.values, fit.embedding),
    }
    if given.landmarks is not None:
        stored_model["landmarks"] = given.landmarks
    if model.denoised is not None:
        stored_model["denoised"] = model.denoised
    cost = {**fit.cost_parts, "total": fit.cost}
    return new_record(params, cost=cost, collapsed=is_collapsed(fit), model=stored_model)


@dataclass(frozen=True)
class Reference:
    """A stored map, shown to be as it was fitted."""

    key: str
    representation: Representation
    points: np.ndarray
    embedding: np.ndarray
    model: Model

    @classmethod
    def read(cls, adata: AnnData, basis: str) -> Self:
        key = obsm_key(adata, basis, "reference")
        record = record_of(adata, key)
        if "format_version" in record:
            require_known_format(record, key)
        if "model" not in record:
            raise InputError(
                f"`reference.obsm[{key!r}]` has no fitted model in `uns`. Run `scgsne.tl.gsne(reference)`."
            )
        params, stored = record["params"], record["model"]
        fix = "Use the AnnData as it was embedded, or run `scgsne.tl.gsne` on it again."
        if adata.n_obs != stored["n_obs"]:
            raise InputError(
                f"The reference has {adata.n_obs:,} cells but had {stored['n_obs']:,} when it was embedded: "
                f"it has been subset or extended. {fix}"
            )
        rows = stored.get("landmarks")
        representation = recorded_representation(adata, params)
        values, embedding = representation.values(rows), as_points(adata.obsm[key], f"`obsm[{key!r}]`")
        embedding = embedding if rows is None else embedding[rows]
        if _fingerprint(values, embedding) != stored["fingerprint"]:
            raise InputError(
                f"The reference's {representation.name} or its map has changed since it was embedded. {fix}"
            )

        saved = {field.name: stored[field.name] for field in fields(Preparation)}
        preparation: dict[str, Any] = {name: value if np.ndim(value) else float(value) for name, value in saved.items()}
        model = Model(
            lam=float(params["lam"]),
            perplexity=float(params["perplexity"]),
            n_neighbors=int(params["n_neighbors"]),
            preparation=Preparation(**preparation),
            **{name: float(stored[name]) for name in _MODEL_NUMBERS},
            denoised=np.array(stored["denoised"], np.float32) if "denoised" in stored else None,
        )
        return cls(key, representation, to_euclidean(values, representation.metric), embedding, model)


def _fingerprint(*arrays: np.ndarray) -> str:
    """Hash the values, whatever type holds them."""
    digest = hashlib.sha256()
    for array in arrays:
        for rows in blocks(len(array)):
            digest.update(np.ascontiguousarray(array[rows], "<f8").data)
    return digest.hexdigest()
