"""First-call compile time, and the packed arithmetic in the generated x86 code of the hot kernels."""

import os
import re
import tempfile

HOT = {
    "attraction": ("_pull_2d",),
    "repulsion": ("_spread", "_push", "_sum_pairs"),
    "global_repulsion": ("_spread", "_gather_sums", "_sum_pairs"),
}


def main():
    from common import load, publish, timed

    import scgsne
    from scgsne._core import forces, optimizer

    adata = load("pbmc3k")
    first, second = (timed(lambda: scgsne.tl.gsne(adata))[0] for _ in range(2))
    print(f"The first call compiles for {first - second:.1f} s.")
    scgsne.tl.gsne(adata, method="exact", n_iter=1)
    kernels = {f"{file}.{name}": getattr(getattr(forces, file), name) for file, names in HOT.items() for name in names}
    rows = []
    for name, kernel in (kernels | {"optimizer._step": optimizer._step}).items():
        code = kernel.inspect_asm(kernel.signatures[0])
        counts = {
            kind: len(re.findall(rf"v(?:f\w+|mul|add|div){end}\b", code))
            for kind, end in (("packed", "ps"), ("scalar", "ss"))
        }
        rows.append({"kernel": f"`{name}`", **counts})
    publish("vectorised", rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
        main()
