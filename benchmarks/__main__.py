"""Entry point of `python -m benchmarks`."""

import os

if __name__ == "__main__":
    # These slow the peers, and OpenBLAS reads them once, when NumPy is first imported.
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    # An older CPU for the peers is fair only when fastclf is held to one too.
    if "NUMBA_CPU_NAME" not in os.environ:
        os.environ.pop("OPENBLAS_CORETYPE", None)

    from benchmarks.command import main

    raise SystemExit(main())
