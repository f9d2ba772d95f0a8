"""The flags, checked before any work."""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .._destinations import (
    DATA_SUFFIXES,
    PAGE_SUFFIXES,
    PLOT_SUFFIXES,
    TABLE_SUFFIXES,
    require_destination,
    require_suffix,
)
from .._errors import InputError
from .._method.settings import Settings, as_lam_or_auto
from .._version import __version__


def _number_or(*words: str) -> Callable[[str], float | str]:
    def number(text: str) -> float | str:
        return text if text in words else float(text)

    return number


# Each option of `tl.gsne` that has a flag. One that is not given is not passed, so that its default lives there alone.
_MAP_OPTIONS: dict[str, tuple[str, Callable[[str], Any], str, str]] = {
    "lam": ("--lam", _number_or("auto"), "NUMBER", "the weight of the global term, or 'auto'; 0 gives t-SNE"),
    "perplexity": ("--perplexity", float, "NUMBER", "the effective number of neighbours"),
    "n_neighbors": ("--n-neighbors", int, "N", "the number of neighbours that attract each cell"),
    "floor": ("--floor", _number_or("auto", "fit"), "NUMBER", "the constant of the global term, 'auto' or 'fit'"),
    "tension": ("--tension", float, "NUMBER", "how strongly neighbours resist being torn apart"),
    "density": ("--density", float, "NUMBER", "how far a cluster's area shows its spread; 1 is usual"),
    "pressure": ("--pressure", float, "NUMBER", "keeps cells from crowding, as UMAP's min_dist does; 0 turns it off"),
    "exaggeration": ("--exaggeration", float, "NUMBER", "multiplies the attraction between neighbours"),
    "early_exaggeration": ("--early-exaggeration", float, "NUMBER", "the same, for the first iterations"),
    "n_components": ("--n-components", int, "N", "the number of axes of the map, 2 or 3"),
    "n_iter": ("--n-iter", int, "N", "the number of iterations"),
    "anchor": ("--anchor", Path, "OLD", "an .h5ad file or .zarr store with an earlier map, whose cells stay put"),
    "anchor_weight": ("--anchor-weight", float, "NUMBER", "how firmly they stay; 0 only turns the map to face alike"),
    "n_landmarks": ("--n-landmarks", int, "N", "fit this many cells, and place the others among them"),
    "use_rep": ("--use-rep", str, "KEY", "a key of obsm, or X (default: the graph's, or the PCA)"),
    "n_pcs": ("--n-pcs", int, "N", "use only this many leading columns of it"),
    "neighbors_key": ("--neighbors-key", str, "KEY", "the key of uns that describes the graph"),
    "key_added": ("--key-added", str, "KEY", "store the map under this key (default: X_gsne)"),
    "random_state": ("--seed", int, "N", "the seed of everything that is drawn at random"),
    "n_jobs": ("--threads", int, "N", "the number of threads (default: all cores)"),
}
_DEMO_OPTIONS = {"lam", "random_state", "n_jobs"}
_PROJECTION_OPTIONS = {"key_added", "n_jobs"}
PLOT_DPI = 150


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `scgsne --help`.")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """`options` of the result holds what goes to `tl.gsne`, with the anchor still a path."""
    parser = _parser()
    arguments = parser.parse_args(argv)
    arguments.options = {name: value for name, value in vars(arguments).items() if name in (*_MAP_OPTIONS, "denoise")}
    as_lam_or_auto(arguments.options.get("lam", "auto"))
    Settings.checked(arguments.options)
    _require_company(parser, arguments)

    inputs = [path for path in (arguments.input, arguments.reference, arguments.options.get("anchor")) if path]
    for path in inputs:
        if not path.exists():
            raise InputError(f"The input {path} does not exist.")
        require_suffix(path, DATA_SUFFIXES)
    outputs = [(arguments.output, DATA_SUFFIXES), *((path, PLOT_SUFFIXES) for path in plot_paths(arguments).values())]
    outputs += [(arguments.report, PAGE_SUFFIXES), (arguments.coordinates, TABLE_SUFFIXES)]
    spared = list(inputs)
    for path, suffixes in outputs:
        if path is not None:
            require_destination(path, suffixes, spared, overwrite=arguments.overwrite)
            spared.append(path)
    return arguments


def _require_company(parser: _Parser, arguments: argparse.Namespace) -> None:
    """Refuse a flag that would do nothing beside the others."""
    given = {name for name, value in vars(arguments).items() if value not in (None, []) and value is not False}
    given = (given - {"options", "overwrite", "quiet"}) | arguments.options.keys()
    if "input" not in given:
        if given - _DEMO_OPTIONS - {"plot", "report"}:
            parser.error(
                "these options need an input file; the demo takes only --lam, --seed, --threads, --plot and --report"
            )
        return
    if "output" not in given:
        parser.error("name the file to write with -o")
    if "reference" in given and given & (
        {*arguments.options, "topology", "check", "loops", "report"} - _PROJECTION_OPTIONS
    ):
        parser.error("--reference takes no check, no report, and of the map's flags only --key-added and --threads")
    for flags, needs, message in (
        (
            {"labels", "label_novel", "basis", "layer"},
            {"reference"},
            "--labels, --label-novel, --basis and --layer need --reference",
        ),
        ({"anchor_weight", "anchor_basis"}, {"anchor"}, "--anchor-weight and --anchor-basis need --anchor"),
        ({"color"}, {"plot", "report"}, "--color needs --plot or --report"),
        ({"gene_symbols"}, {"color", "reference"}, "--gene-symbols needs --color or --reference"),
        ({"cell_names"}, {"report"}, "--cell-names needs --report"),
    ):
        if given & flags and not given & needs:
            parser.error(message)
    if "report" in given and arguments.options.get("n_components") == 3:
        parser.error("--report draws 2-D maps only, so leave out --n-components 3, or use --plot")


def shared_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options of the map that its checks take too."""
    return {name: value for name, value in arguments.options.items() if name in ("random_state", "n_jobs")}


def plot_paths(arguments: argparse.Namespace) -> dict[str, Path]:
    """Return where the map is drawn, and beside it each check that was asked for."""
    if (path := arguments.plot) is None:
        return {}
    checks = [name for name in ("check", "loops") if getattr(arguments, name)]
    return {"map": path} | {name: path.parent / f"{path.stem}_{name}{path.suffix}" for name in checks}


def in_flags(message: str) -> str:
    """Reword advice for the command line: "`n_pcs`" becomes "--n-pcs", and "floor='fit'" becomes "--floor fit"."""
    names = "|".join(_MAP_OPTIONS)
    message = re.sub(rf"`({names})`", lambda found: _MAP_OPTIONS[found[1]][0], message)
    message = re.sub(
        rf"(?<= )({names})=(?:'([^']*)'|(?=\d))", lambda found: f"{_MAP_OPTIONS[found[1]][0]} {found[2] or ''}", message
    )
    message = re.sub(
        r"`(gene_symbols|layer|basis)`|(?<= )(gene_symbols|layer|basis)=",
        lambda found: f"--{found[1] or found[2] + ' '}".replace("_", "-"),
        message,
    )
    message = re.sub(r"(cell_names|label_novel)=True", lambda found: f"--{found[1]}".replace("_", "-"), message)
    return message.replace("denoise=False", "--no-denoise")


def _parser() -> _Parser:
    parser = _Parser(
        prog="scgsne",
        usage="scgsne [IN -o OUT] [options]",
        description="Add a g-SNE map to an AnnData file. With no input, compare g-SNE and t-SNE on scanpy's PBMC data.",
        allow_abbrev=False,  # a later flag must not break a script that shortened an earlier one
    )
    parser.add_argument("input", nargs="?", type=Path, metavar="IN", help="an .h5ad file or .zarr store")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="an .h5ad file or .zarr store to write")
    parser.add_argument("--coordinates", type=Path, metavar="FILE", help="also write names and axes to a .csv file")
    parser.add_argument("--overwrite", action="store_true", help="replace the files to be written if they exist")
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")
    parser.add_argument("--version", action="version", version=__version__)

    group = parser.add_argument_group(
        "the map, with the defaults of scgsne.tl.gsne", argument_default=argparse.SUPPRESS
    )
    for name, (flag, parse, metavar, text) in _MAP_OPTIONS.items():
        group.add_argument(flag, dest=name, type=parse, metavar=metavar, help=text)
    group.add_argument(
        "--no-denoise", dest="denoise", action="store_false", help="measure long distances on the cells as stored"
    )

    group.add_argument("--anchor-basis", default=None, metavar="KEY", help="the map in OLD, if not its g-SNE map")

    group = parser.add_argument_group("new cells on a reference's map, in place of a new map")
    group.add_argument("--reference", type=Path, metavar="REF", help="a saved reference, or a whole study with a map")
    group.add_argument(
        "--labels",
        action="append",
        default=[],
        metavar="COLUMN",
        help="carry over this column of its obs; may be repeated (default: all that make_reference stored)",
    )
    group.add_argument("--label-novel", action="store_true", help="label novel cells too, though it is a guess")
    group.add_argument("--basis", metavar="KEY", help="the map in REF, if not its g-SNE map or its only one")
    group.add_argument("--layer", metavar="KEY", help="the layer of IN that has the counts")

    group = parser.add_argument_group("checks and plots")
    group.add_argument("--topology", action="store_true", help="compare every map in the file with the data")
    group.add_argument("--check", metavar="GROUPBY", help="find the map's faults, by the groups in this column of obs")
    group.add_argument("--loops", action="store_true", help="find the loops of the data, and see if the map keeps them")
    group.add_argument("--plot", type=Path, metavar="FILE", help="draw the map to a .png, .pdf, .svg or .jpg file")
    group.add_argument("--report", type=Path, metavar="FILE", help="write the maps and their checks to one .html file")
    group.add_argument(
        "--cell-names", action="store_true", help="put the cells' names into the report, whatever they are"
    )
    group.add_argument(
        "--color",
        action="append",
        default=[],
        metavar="KEY",
        help="colour by this column of obs, or gene; may be repeated",
    )
    group.add_argument(
        "--gene-symbols", metavar="COLUMN", help="the column of var that names the genes of --color or REF"
    )
    return parser
