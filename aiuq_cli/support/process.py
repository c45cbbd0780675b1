"""Settings for a process of our own, which are best made before NumPy is imported. A user's Python is left as it is."""

import gc
import importlib
import os
import sys
from types import ModuleType

_tuned = False


def tune_process() -> None:
    global _tuned
    _tuned = True
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"  # our own threads call BLAS on small matrices
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # to look for them, it reads every installed package's metadata
    bytes(16_000_000)  # once it has freed a block this large, glibc reuses smaller ones, with no page faults


def is_our_process() -> bool:
    return _tuned


def imported(name: str) -> ModuleType:
    """In a process of our own, what an import makes is kept from the collector, which would find no garbage in it."""
    if not _tuned or name in sys.modules:
        return importlib.import_module(name)
    gc.collect()  # or an earlier video's arrays would be kept with it
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
