"""A stand-in for a module whose import would slow the start of every command."""

import importlib
from types import ModuleType
from typing import Any


class OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, getattr(importlib.import_module(self.__name__), name))
