"""New cells in, and out again with their places on a reference's map and its labels."""

from argparse import Namespace

from anndata import AnnData

from .. import tl
from .._adata.store.records import kind_of, params_of
from .exports import Exports
from .files import Writer, read_data

_ADDED = ("_confidence", "_novel", "_novel_group", "_distance")  # how the other new columns end


def project_file(arguments: Namespace) -> None:
    query, reference = read_data(arguments.input), read_data(arguments.reference)
    labels = _labels(query, reference, arguments.labels)
    exports = Exports.prepared(query, arguments, lambda color: color in labels.values() or color.endswith(_ADDED))
    writer = Writer.rehearsed(query, arguments.input, arguments.output)

    named = {
        name: value for name in ("basis", "layer", "gene_symbols") if (value := getattr(arguments, name)) is not None
    }
    before = dict(query.uns)
    tl.project(query, reference, obs=labels, label_novel=arguments.label_novel, **named, **arguments.options)
    writer.write(query)
    place, record = next(
        (place, record)
        for place, record in query.uns.items()
        if record is not before.get(place) and "projected_on" in params_of(record)
    )
    key = place if place in query.obsm else f"X_{place}"
    print(
        f"Wrote {arguments.output}: obsm[{key!r}] for {query.n_obs:,} cells, of which {record['n_novel']:,} are novel"
    )
    print(f"Carried over: {', '.join(labels.values())}" if labels else "No labels were carried over: see --labels")
    exports.write(key)


def _labels(query: AnnData, reference: AnnData, named: list[str]) -> dict[str, str]:
    """Return each column's name in the output. Only a made reference holds nothing but what is meant to be shared."""
    is_made = kind_of(reference.uns.get("reference")) == "reference"
    columns = named or (list(reference.obs.columns) if is_made else [])
    carried_before = (params_of(record).get("obs", ()) for record in query.uns.values() if kind_of(record) == "map")
    own = set(query.obs.columns).difference(*carried_before)
    return {name: f"predicted_{name}" if name in own else name for name in columns}
