"""The packed arithmetic in the generated x86 code of the hot kernels."""

import os
import re
import tempfile
from importlib import import_module

HOT = {
    "_method.terms.attraction": ("_pull",),
    "_method.terms.repulsion": ("_sum_pairs",),
    "_method.terms.global_repulsion": ("_sum_pairs",),
    "_fast.mesh.cauchy": ("_spread", "_push"),
    "_fast.mesh.channels": ("_spread", "_gather"),
    "_fast.tree.sums": ("_sum_groups",),
    "_method.optimize.descent": ("_speed_up",),
}


def main():
    from common import load

    import scgsne

    adata = load("pbmc3k")
    scgsne.tl.gsne(adata)
    scgsne.tl.gsne(adata, method="exact", n_iter=1, tension=0)
    scgsne.tl.gsne(adata, n_components=3, n_iter=1)
    kernels = {
        f"{file}.{name}": getattr(import_module(f"scgsne.{file}"), name)
        for file, names in HOT.items()
        for name in names
    }
    for name, kernel in kernels.items():
        code = kernel.inspect_asm(kernel.signatures[0])
        counts = {
            kind: len(re.findall(rf"v(?:f\w+|mul|add|div){end}\b", code))
            for kind, end in (("packed", "ps"), ("scalar", "ss"))
        }
        print(name, counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
        main()
