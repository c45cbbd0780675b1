"""Ways to keep imports from slowing the start of every command."""

import gc
import importlib
from types import ModuleType
from typing import Any


def imported(name: str) -> ModuleType:
    """The collector is paused meanwhile: it would find no garbage, and take a tenth of the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        if running:
            gc.enable()


class OnFirstUse(ModuleType):
    """A stand-in for a module."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)
