"""The base of every result type: a frozen object whose annotated fields are the keys of its JSON.

A part keeps the JSON data that it was read from, so keys that its type does not name survive, and Python sees the
very numbers that are stored.
"""

import copy
import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np
from msgspec.structs import asdict

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen

type Record = dict[str, Any]  # JSON data

DIGITS = ".10g"  # that a stored number keeps
EMPTY: dict[str, Any] = {}  # a default, of which each part gets a copy


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Part:
    """A field with a default may be missing from the JSON, as it is in results from earlier releases."""

    record: Record
    json_keys: ClassVar[Mapping[str, str]] = {}  # for the fields whose key in the JSON is not their name

    def __init__(self, **fields: Any) -> None:
        self._read(plain({self.json_keys.get(name, name): value for name, value in fields.items()}))

    @classmethod
    def of(cls, record: Record) -> Self:
        """Raises LookupError, TypeError or ValueError if the data do not have this type."""
        part = cls.__new__(cls)
        part._read(record)
        return part

    @property
    def _kind(self) -> type:
        return type(self)

    def _read(self, record: Record) -> None:
        vars(self)["record"] = record
        for name, kind in _fields(self._kind).items():
            key = self.json_keys.get(name, name)
            missing = key not in record and hasattr(type(self), name)
            vars(self)[name] = copy.copy(getattr(self, name)) if missing else _typed(kind, record[key])

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.record == other.record

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in _fields(self._kind))
        return f"{type(self).__name__}({fields})"


@cache
def _fields(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind).items()
    return {name: hint for name, hint in hints if name != "record" and get_origin(hint) is not ClassVar}


def _typed(kind: Any, value: Any) -> Any:
    """JSON data as the type `kind`. Where that is a float or an array, null becomes NaN."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or kind is Record:
        return value
    if kind is Array:
        array = np.array(value, float)
        array.flags.writeable = False
        return array
    if kind is float:
        return math.nan if value is None else float(value)
    if origin is UnionType:  # X | None, or X | tuple[X, ...]
        if value is None and NoneType in arguments:
            return None
        return _typed(arguments[isinstance(value, list) and get_origin(arguments[1]) is tuple], value)
    if origin is tuple:
        return tuple(_typed(arguments[0], item) for item in value)
    if origin is dict:
        return {name: _typed(arguments[1], item) for name, item in dict(value).items()}
    if issubclass(kind, Part):
        return kind.of(value)
    if issubclass(kind, tuple) or issubclass(kind, Frozen):
        return kind(**{name: _typed(hint, value[name]) for name, hint in _fields(kind).items() if name in value})
    return kind(value)


def _stored(number: float) -> float | None:
    return float(format(number, DIGITS)) if math.isfinite(number) else None


def plain(value: Any) -> Any:
    """JSON data, with null for whatever is not finite. A named tuple or a `Frozen` becomes an object."""
    if isinstance(value, float):
        return _stored(value)
    if isinstance(value, Part):
        return value.record
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind == "f":
        return list(map(_stored, value.tolist()) if value.ndim == 1 else map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return plain(value._asdict()) if hasattr(value, "_asdict") else [plain(item) for item in value]
    return plain(asdict(value)) if isinstance(value, Frozen) else value
