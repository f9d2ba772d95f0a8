"""What the checks say of each map: as stored where that still holds, and else computed on one survey of the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from .. import _scanpy
from .._adata.read.subject import Subject
from .._errors import InputError, warn
from .._evaluation.check import MapCheck
from .._evaluation.judge import Judge, SamplingPlan, score_table
from .._evaluation.loop_search import MIN_CELLS, LoopReport
from .._evaluation.survey import Survey
from .._fast.runtime.workers import Workers
from ..topology._order_complex import load_engine
from .features import Feature, features_of, put_to_the_test

_RESAMPLES = 10  # as in `find_loops`
_LEFT_OUT = "A part of the report is left out."
_KNOWN_MAPS = {"gsne": "g-SNE", "umap": "UMAP", "tsne": "t-SNE", "pca": "PCA"}


@dataclass(frozen=True)
class JudgedMap:
    key: str
    name: str  # for the reader
    embedding: np.ndarray
    check: MapCheck
    features: list[Feature]

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.array([self.embedding.min(axis=0), self.embedding.max(axis=0)], np.float64)


@dataclass(frozen=True)
class Loops:
    """Maps go by their keys."""

    summary: pd.DataFrame
    angles: dict[str, np.ndarray]
    kept: dict[str, pd.Series]
    artefacts: dict[str, list[np.ndarray]]  # the path of each
    n_unclear: int  # rings of separate clusters
    n_resamples: int


@dataclass(frozen=True)
class Topology:
    """The table has a row for each map in turn, and then one for a random map."""

    summary: pd.DataFrame
    density: np.ndarray
    betti: list[np.ndarray]  # of the data, and then of each map
    level: str
    n_samples: int
    sample_size: int
    order: str


@dataclass(frozen=True)
class Evidence:
    labels: pd.Categorical
    maps: list[JudgedMap]
    loops: Loops | None
    topology: Topology | None
    n_samples: int | None  # of `sample_key`
    missing: list[str]  # a sentence for each check that could not run

    @classmethod
    def gather(cls, subject: Subject, seed: int, workers: Workers) -> Self:
        """A check whose engine is missing is left out, with a warning."""
        survey = Survey(subject.data, workers)
        labels = survey.clusters(seed) if subject.groups is None else subject.groups
        maps = [_judged(subject, key, survey, labels, seed) for key in subject.maps]
        # The only island of a map has nothing to stand apart from.
        parted = [
            one for judged in maps for one in judged.features if not one.is_island or len(judged.check.islands) > 1
        ]
        put_to_the_test(parted, survey, subject.expression, seed)
        seeks_loops = len(subject.data) >= MIN_CELLS
        loops = _loops(subject, survey, seed) if subject.loops or (seeks_loops and _can_load("ripser")) else None
        topology = _topology(subject, survey, seed) if subject.topology or _can_load("gudhi") else None
        engines = {"ripser": seeks_loops and not loops, "gudhi": not topology}
        missing = [
            f"{_LEFT_OUT} The sender's Python lacks {name}." for name, is_lacking in engines.items() if is_lacking
        ]
        return cls(
            labels, maps, loops, topology, None if subject.samples is None else len(subject.samples.categories), missing
        )


def _can_load(engine: str) -> bool:
    try:
        load_engine(engine)
    except InputError as error:
        warn(f"{_LEFT_OUT} {error}")
        return False
    return True


def _judged(subject: Subject, key: str, survey: Survey, labels: pd.Categorical, seed: int) -> JudgedMap:
    short = key.removeprefix("X_")
    name = key if short != key and short in subject.maps else _KNOWN_MAPS.get(short.lower(), short)
    check = subject.checks.get(key) or MapCheck.run(survey, subject.maps[key], labels, seed)
    return JudgedMap(key, name, subject.maps[key], check, features_of(check, subject.samples))


def _loops(subject: Subject, survey: Survey, seed: int) -> Loops:
    if stored := subject.loops:
        entries = ("summary", "unclear", "artefacts", "artefact_paths")
        summary, unclear, artefacts, paths = (stored.record[entry] for entry in entries)
        angles, names, count = stored.columns, stored.names, int(stored.record["params"]["n_resamples"])
    else:
        found = LoopReport.run(survey, subject.maps, _RESAMPLES, seed)
        summary, unclear, artefacts, paths = found.summary, found.unclear, found.artefacts, found.artefact_paths
        angles, names, count = found.angles, {key: key for key in subject.maps}, _RESAMPLES
    kept = {key: summary[f"kept_{name}"] for key, name in names.items()}
    drawn = {key: [paths[loop] for loop in artefacts.index[artefacts["basis"] == name]] for key, name in names.items()}
    return Loops(summary, angles, kept, drawn, len(unclear), count)


def _topology(subject: Subject, survey: Survey, seed: int) -> Topology:
    if stored := subject.topology:
        record, names = stored.record, list(stored.names.values())
        betti = [shape["betti"] for shape in (record["data"], *(record["maps"][name] for name in names))]
        plan = (record["params"][option] for option in ("level", "n_samples", "sample_size", "order"))
        return Topology(record["summary"].loc[[*names, "random"]], record["density"], betti, *plan)
    judge = Judge(survey, SamplingPlan(random_state=seed))
    maps = {f"map {number}": embedding for number, embedding in enumerate(subject.maps.values())}  # no baseline's name
    verdicts = judge.verdicts(maps, progress=_scanpy.shows_progress())
    betti = [shape.betti.mean(axis=0) for shape in (judge.shape, *(verdicts[name].shape for name in maps))]
    n_samples, sample_size = judge.samples.shape
    summary = pd.DataFrame(score_table({name: verdicts[name] for name in (*maps, "random")}))
    return Topology(summary, judge.shape.density, betti, judge.level, n_samples, sample_size, SamplingPlan.order)
