"""A reference, read from a whole study or from what `pp.make_reference` stored. docs/stored.md has the format."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks import require_cells
from ..._errors import InputError
from ..._fast.distances import ANGULAR_METRICS, to_euclidean
from ..._fast.runtime.workers import Workers
from ..._method.model import Model
from ..._method.projector import Projector
from ..._reference.any_map import NeighborPlacer
from ..._reference.novelty import Profiles
from ..._reference.recipe import Panel, Recipe, Scaling
from ..._reference.units import Units
from .. import is_mudata
from ..read.catalog import Catalog, Representation
from ..store.records import (
    fingerprint,
    is_our_map,
    kind_of,
    model_entries,
    new_record,
    params_of,
    recorded_model,
    require_known_format,
)
from .genes import GeneNames
from .labels import Labels
from .study import Genes, StudyGenes

KEY = "reference"
_LEAST_FIDELITY = 0.7  # real maps have 0.9 or more


@dataclass(frozen=True)
class Atlas:
    """The cells of a reference, in its representation and on its map."""

    adata: AnnData
    key: str
    representation: Representation
    rows: np.ndarray | None  # the landmarks, if only they serve
    values: np.ndarray
    embedding: np.ndarray
    model: Model | None  # only for a g-SNE map that is still as it was fitted
    is_gsne: bool

    @classmethod
    def read(cls, adata: AnnData, basis: str | None, use_rep: str | None = None) -> Self:
        catalog, made = Catalog.of(adata, "reference"), params_of(made_record(adata))
        require_cells(adata.n_obs, "the reference")
        key = catalog.obsm_key(made.get("basis", "gsne") if basis is None else basis, "reference")
        record, places = catalog.records[key], catalog.map(key, to_draw=True)
        if "format_version" in record:
            require_known_format(record, key)
        representation = _representation(
            catalog, use_rep, [made, params_of(record), params_of(adata.uns.get("neighbors"))]
        )
        is_gsne = bool(made.get("on_gsne", params_of(record).get("on_gsne", is_our_map(adata, key))))
        if (fitted := record.get("model")) and fitted["n_obs"] == adata.n_obs:
            rows = fitted.get("landmarks")
            values, embedding = representation.values(rows), places.values(rows)
            if fingerprint(values, embedding) == fitted["fingerprint"]:
                return cls(adata, key, representation, rows, values, embedding, recorded_model(record), is_gsne)
        return cls(adata, key, representation, None, representation.values(), places.values(), None, is_gsne)

    @property
    def points(self) -> np.ndarray:
        return to_euclidean(self.values, self.representation.metric)

    def placer(self, workers: Workers) -> Projector | NeighborPlacer:
        if self.model is not None:
            return Projector(self.points, self.embedding, self.model, workers)
        placer = NeighborPlacer(self.points, self.embedding, workers)
        if len(self.values) > 100 and placer.fidelity < _LEAST_FIDELITY:
            raise InputError(
                f"Cells that are neighbours in the reference's {self.representation.name} are not close on its map "
                f"{self.key!r}, so one of the two has changed, or they do not belong together. Make the map again."
            )
        return placer

    def genes(self, workers: Workers) -> tuple[Genes | None, str | None]:
        """Return what the reference knows of genes, and why it has no recipe if it has none."""
        if record := made_record(self.adata):
            return _stored_genes(record), record.get("no_recipe")
        if (
            is_mudata(self.adata)
            or self.representation.holds_variables
            or self.representation.key not in self.adata.obsm
        ):
            return None, "Prepare it in the same way as the reference."
        found: StudyGenes | None
        try:
            found, obstacle = StudyGenes.with_recipe(self.adata, self.representation.key), None
        except InputError as error:
            found, obstacle = StudyGenes.without_recipe(self.adata), str(error)
        return None if found is None else found.with_profiles(self.points, self.rows, workers), obstacle

    def require_publishable(self) -> None:
        if (space := self.representation).holds_variables or space.key not in self.adata.obsm:
            raise InputError(
                f"The map was made from {space.name}, and a reference holds only an entry of `obsm`, never the cells' "
                "own values. Run `sc.pp.pca`, and pass use_rep='X_pca'."
            )

    def to_anndata(self, labels: Labels, genes: Genes | None, obstacle: str | None) -> AnnData:
        """Only what is listed here leaves the study."""
        space = self.representation
        names = pd.Index(np.arange(len(self.values)).astype(str), dtype=object)
        params = {"basis": self.key, "obs": list(labels.columns) or None, "on_gsne": self.is_gsne, **space.params}
        entries = ({} if genes is None else _gene_entries(genes)) | (
            {} if obstacle is None else {"no_recipe": obstacle}
        )
        keys = [space.key, *Catalog.of(self.adata).pca_keys()]
        entries["variances"] = {key: found for key in keys if (found := pca_variance(self.adata, key)) is not None}
        uns = {KEY: new_record("reference", params, **entries), **labels.colors}
        if self.model is not None:
            record = Catalog.of(self.adata).records[self.key]
            model = model_entries(self.model) | {"n_obs": len(names), "fingerprint": record["model"]["fingerprint"]}
            uns["gsne" if self.key == "X_gsne" else self.key] = {**record, "model": model}
        obsm = {space.key: self.values.copy(), self.key: self.embedding.copy()}
        return AnnData(obs=pd.DataFrame(labels.columns, names), obsm=obsm, uns=uns).copy()


def made_record(adata: AnnData) -> Mapping[str, Any]:
    if kind_of(record := adata.uns.get(KEY, {})) != "reference":
        return {}
    require_known_format(record, KEY)
    return record


def pca_variance(adata: AnnData, key: str) -> np.ndarray | None:
    """Return what `sc.pp.pca` recorded, by which a query that shares the PCA is known."""
    made = made_record(adata)
    variance = made["variances"].get(key) if made else Catalog.of(adata).records.get(key, {}).get("variance")
    return None if variance is None else np.array(variance)


def read_recipe(reference: AnnData, key: str) -> tuple[Genes, Recipe, str]:
    """Return the way to a PCA, and the key of its loadings in `varm`, or say why there is none."""
    if record := made_record(reference):
        genes, loadings_key = _stored_genes(record), "PCs" if key == "X_pca" else key
    else:
        found = StudyGenes.with_recipe(reference, key)
        genes, loadings_key = found.genes, found.loadings_key
    if genes is None or genes.recipe is None or key != params_of(record).get("use_rep", key):
        raise InputError(record.get("no_recipe", f"`reference.obsm[{key!r}]` is not its PCA."))
    return genes, genes.recipe, loadings_key


def _stored_genes(record: Mapping[str, Any]) -> Genes | None:
    if "panel" not in record:
        return None
    stored = dict(record["panel"])
    names = GeneNames(pd.Index([str(name) for name in stored.pop("genes")], dtype=object), {})
    units = Units(**{name: np.asarray(value).item() for name, value in stored.pop("units").items()})
    recipe = None
    if "recipe" in record:
        recipe = Recipe(**{**record["recipe"], "scaling": Scaling(**record["recipe"]["scaling"])})
    return Genes(
        names, Panel(units, **stored), recipe, Profiles(**record["profiles"]) if "profiles" in record else None
    )


def _gene_entries(genes: Genes) -> dict[str, Any]:
    parts = {"panel": genes.panel, "recipe": genes.recipe, "profiles": genes.profiles}
    entries = {name: asdict(part) for name, part in parts.items() if part is not None}
    entries["panel"]["genes"] = np.asarray(genes.names.names, object)
    return entries


def _representation(catalog: Catalog, use_rep: str | None, records: list[Mapping[str, Any]]) -> Representation:
    """Take the user's word, else the map's record if it names an input, else the graph, as for a UMAP."""
    params = next((params for params in records if {"use_rep", "perplexity", "n_neighbors"} & set(params)), {})
    recorded, n_pcs = params.get("use_rep"), params.get("n_pcs")
    if use_rep is not None and catalog.find(use_rep) != recorded:
        recorded, n_pcs, params = use_rep, None, {}
    if (key := catalog.key_for(recorded, n_pcs)) is None:
        raise InputError("The reference has no PCA in which to find a new cell's neighbours. Run `sc.pp.pca` on it.")
    whole, metric = catalog.whole(key), str(params.get("metric"))
    whole = whole if whole.holds_variables or not n_pcs else whole.first(min(int(n_pcs), whole.n_columns))
    return whole.measured_by(metric if metric in ANGULAR_METRICS else "euclidean")
