"""The page, put together from its template, its scripts and what they show."""

import html
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from .._adata.read.subject import Subject
from .._version import __version__
from . import charts, verdict
from .cells import PackedCells
from .evidence import Evidence
from .findings import MOST_LISTED, loop_findings, map_findings
from .fit_methods import described_data
from .methods import Methods
from .still import on_still
from .words import counted, listed

HOW_TO_ADD = (
    "The sender can name other maps with bases=, other groups with groupby=, and more columns or genes with color=. "
    "Cards tell samples with sample_key= and genes with genes=True. "
    "Names of cells that are not bare barcodes or numbers go in with cell_names=True."
)
_SCRIPTS = ("cells", "dots", "looks", "gestures", "map", "panels", "saving", "main")  # each after its imports
_MOST_SUGGESTIONS = 500


@dataclass(frozen=True)
class Report:
    """A finished page. A notebook shows it in a frame that cannot reach the notebook."""

    html: str = field(repr=False)
    path: Path | None

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts allow-downloads" title="scgsne report" style="width:100%;height:900px;border:0"'
        # A page in `srcdoc` takes its address from the notebook, so its own links would load the notebook.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe {frame} srcdoc="{html.escape(page)}"></iframe>'


def render(subject: Subject, evidence: Evidence, cells: PackedCells, title: str | None, caveats: list[str]) -> str:
    """The template escapes all text. Only our own files go in as they are."""
    from jinja2 import Environment, StrictUndefined

    names, n_cells, topology = [judged.name for judged in evidence.maps], len(subject.data), evidence.topology
    n_groups = len(evidence.labels.categories)
    groups = f"{counted(n_groups, 'group')} by {subject.groupby}" if subject.groupby else f"{n_groups} k-means clusters"
    caveats = [*caveats, *evidence.missing]
    if subject.left_out:
        caveats = [
            *caveats,
            f"Not shown: {listed(subject.left_out, 5)}. A report takes the first three 2-D maps that have every cell.",
        ]
    by_map = [map_findings(evidence, place, cells.local_coloring) for place in range(len(names))]
    loops, pair_charts = loop_findings(evidence, cells.local_coloring + 2), charts.pair_charts(evidence.maps)
    kinds = [*(kind for of_map in by_map for kind in of_map.values()), loops]
    chosen = {finding: kind.key for kind in kinds for finding in kind.findings}
    chosen |= {finding: "" for chart in pair_charts for *_, finding in chart.dots}
    cards = [cells.card(finding, key, evidence.maps) for finding, key in chosen.items()]
    searchable = [text for legend in cells.legends for text in (legend["name"], *legend.get("categories", ()))]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(_text("report.html")).render(
        title=title or f"{listed(names)} of {n_cells:,} cells",
        subtitle=f"{n_cells:,} cells in {groups}. “The data” are {described_data(subject.representation.params)}.",
        names=names,
        caveats=caveats,
        summary=verdict.summary(evidence),
        verdicts=[verdict.verdict(evidence, place, of_map, loops) for place, of_map in enumerate(by_map)],
        cells=cells.payload | {"findings": cards},
        legends=cells.legends,
        stills=cells.stills,
        flags=[
            [on_still(card["at"]) for card in cards if "at" in card and card["map"] == place]
            for place in range(len(names))
        ],
        suggestions=list(dict.fromkeys(searchable))[:_MOST_SUGGESTIONS],
        sampling=_sampling(len(cells.rows), n_cells),
        distance_note=_distance_note(cells),
        examples=_examples(evidence, cells),
        findings=[of_map.values() for of_map in by_map],
        most_listed=MOST_LISTED,
        loops=loops,
        numbers={finding: number for number, finding in enumerate(chosen)},
        scores=topology and verdict.scores(topology, len(names)),
        betti_key=list(zip(["the data", *names], charts.LINE_COLORS, strict=False)),
        betti_charts=topology and charts.betti_charts(topology),
        pair_charts=pair_charts,
        pairs_note=f" among the {charts.MOST_GROUPS} largest" * (n_groups > charts.MOST_GROUPS),
        methods=Methods.of(subject, evidence),
        holdings=holdings(subject, cells, names),
        how_to_add=HOW_TO_ADD,
        versions=listed([f"scgsne {__version__}", *(f"{name} {version(name)}" for name in ("scanpy", "anndata"))]),
        style=_text("style.css") + _text("viewer.css"),
        # One inline module, since a file on disk cannot import another.
        script=re.sub(r"(?m)^import [^;]*;\n", "", "\n".join(_text(f"{name}.js") for name in _SCRIPTS)),
    )


def _text(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text("utf-8")


def _sampling(n_drawn: int, n_cells: int) -> str:
    if n_drawn == n_cells:
        return ""
    return (
        f"A sample of {n_drawn:,} of the {n_cells:,} cells is drawn. It keeps the rare groups, so they have more than "
        "their share in the legend and in selections. The verdict, the findings and the scores are of all cells."
    )


def _distance_note(cells: PackedCells) -> str:
    if cells.variance_kept > 0.9995:
        return ""
    return (
        f"To keep the file small, these distances use {cells.n_components} principal components of the data, which "
        f"hold {cells.variance_kept:.1%} of their variance."
    )


def _examples(evidence: Evidence, cells: PackedCells) -> list[tuple[str, int]]:
    """Return cells worth picking, by their places on the page."""
    worst = [
        (f"Try the worst-placed cell on {judged.name}", int(judged.check.local[cells.rows].argmin()))
        for judged in evidence.maps
    ]
    return [("Try a typical cell", cells.payload["typical"]), *worst]


def holdings(subject: Subject, cells: PackedCells, names: list[str]) -> list[str]:
    known_by = "names" if subject.cell_names else "row numbers"
    lines = [
        f"The {known_by} of {len(cells.rows):,} cells, their places on {listed(names)}, and the results of the checks."
    ]
    for kind, is_gene in (("annotations", False), ("genes", True)):
        if held := [name for name, coloring in subject.colorings.items() if coloring.is_gene == is_gene]:
            lines.append(f"Each cell's value of these {kind}: {listed(held)}.")
    if subject.sample_key:
        lines.append(
            f"For each island and bridge, how many samples by {subject.sample_key} have it, and which if only one."
        )
    if subject.expression:
        lines.append("For each island and bridge, the names of the genes that set it apart.")
    lines.append(
        f"For the true distances, {cells.n_components} rounded coordinates a cell. They are the data, "
        "turned onto axes that the file does not hold."
    )
    return lines
