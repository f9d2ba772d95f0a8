"""3-D maps beside 2-D ones, on a stored graph."""

from functools import partial

import scanpy as sc
from common import THREADS, publish, timed
from prepared import scorer_of, with_graph
from quality import embed


def main():
    methods = {"g-SNE, 2-D": embed, "g-SNE, 3-D": partial(embed, n_components=3)}
    for method in methods.values():
        method("cell_lines")  # compiles it, with the parts that small data skip
    rows = []
    for name in ("hao_pbmc", "stephenson_pbmc"):
        with_graph(name)  # or the first method's time would include scanpy's search
        for label, method in methods.items():
            seconds, embedding = timed(partial(method, name))
            rows.append(
                {
                    "data": name,
                    "map": label,
                    "seconds": f"{seconds:.1f}",
                    "purity": scorer_of(name).purity(embedding, with_graph(name).obs["label"]),
                }
            )
    publish("three_dimensions", rows)


if __name__ == "__main__":
    sc.settings.n_jobs, sc.settings.verbosity = THREADS, 0
    main()
