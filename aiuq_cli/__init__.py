"""How particles move, with honest error bars, from a microscopy video."""

import sys
from types import ModuleType

from aiuq_cli.support.errors import AiuqError, FitError, InputError, UsageError

TYPE_CHECKING = False  # typing is slow to import, and Ctrl-C is not handled yet
if TYPE_CHECKING:
    from aiuq_cli.api import (
        Result,
        batch,
        calibrate,
        compare,
        ddm,
        decompose,
        fit,
        fit_jointly,
        groups,
        info,
        load_result,
        map,
        sample,
        series,
        simulate,
    )

__version__ = "0.2.0"
__all__ = [
    "AiuqError",
    "FitError",
    "InputError",
    "Result",
    "UsageError",
    "batch",
    "calibrate",
    "compare",
    "ddm",
    "decompose",
    "fit",
    "fit_jointly",
    "groups",
    "info",
    "load_result",
    "map",
    "sample",
    "series",
    "simulate",
]


class _Package(ModuleType):
    """The API loads on first use, so that the command line does not pay for it."""

    def __getattr__(self, name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from aiuq_cli import api

        return getattr(api, name)

    def __setattr__(self, name: str, value: object) -> None:
        """Importing the subpackage `batch` must not hide the function of that name."""
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
