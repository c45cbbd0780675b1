"""The entry point. It imports nothing until signals are handled, so that Ctrl-C is quiet from the start."""

import gc
import os
import signal
import sys


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that cleaning up runs
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"  # our own threads call BLAS on small matrices
    gc.set_threshold(200_000)  # imports make that many objects, and hardly any garbage
    bytes(30_000_000)  # once it has freed a block this large, glibc reuses smaller ones, with no page faults
    from aiuq_cli.commands.app import run

    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()  # which spares the exit a last collection


if __name__ == "__main__":
    main()
