"""Settings for a process of our own, which are best made before NumPy is imported. A user's Python is left as it is."""

import os


def tune_process() -> None:
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"  # our own threads call BLAS on small matrices
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # to look for them, it reads every installed package's metadata
    bytes(10_000_000)  # once it has freed a block this large, glibc reuses smaller ones, with no page faults
