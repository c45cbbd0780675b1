"""pyfftw, imported without the compatibility layers that we do not use.

`import pyfftw` loads `pyfftw.interfaces`, which loads scipy.fft and dask: a third of the time of a whole fit.
A stand-in takes its place, and loads the real module if anything else in the process asks for it.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

__all__ = ["pyfftw"]

_LAYERS = "pyfftw.interfaces"


class _OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(_LAYERS), name)


_stand_in = _OnFirstUse(_LAYERS)
sys.modules.setdefault(_LAYERS, _stand_in)
try:
    import pyfftw
finally:
    if sys.modules[_LAYERS] is _stand_in:
        del sys.modules[_LAYERS]
