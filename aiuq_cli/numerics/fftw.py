"""pyfftw, imported without the compatibility layers that we do not use.

`import pyfftw` loads `pyfftw.interfaces`, which loads scipy.fft and dask: a third of the time of a whole fit.
A stand-in takes its place, and loads the real module if anything else in the process asks for it.
"""

import sys

from aiuq_cli.support.lazy import OnFirstUse

__all__ = ["pyfftw"]

_LAYERS = "pyfftw.interfaces"

_stand_in = OnFirstUse(_LAYERS)
sys.modules.setdefault(_LAYERS, _stand_in)
try:
    import pyfftw
finally:
    if sys.modules[_LAYERS] is _stand_in:
        del sys.modules[_LAYERS]
