"""How particles move, with honest error bars, from a microscopy video."""

from aiuq_cli.support.errors import AiuqError, FitError, InputError, UsageError

TYPE_CHECKING = False  # typing is slow to import, and Ctrl-C is not handled yet
if TYPE_CHECKING:
    from aiuq_cli.api import (
        Result,
        calibrate,
        compare,
        ddm,
        decompose,
        fit,
        fit_jointly,
        groups,
        load_result,
        sample,
        series,
        simulate,
    )

__version__ = "0.1.0"
__all__ = [
    "AiuqError",
    "FitError",
    "InputError",
    "Result",
    "UsageError",
    "calibrate",
    "compare",
    "ddm",
    "decompose",
    "fit",
    "fit_jointly",
    "groups",
    "load_result",
    "sample",
    "series",
    "simulate",
]


def __getattr__(name: str) -> object:
    """The API loads on first use, so that the command line does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from aiuq_cli import api

    return getattr(api, name)
