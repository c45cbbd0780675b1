"""A stage's value, a tree of `Frozen` objects, tuples, arrays and numbers, as one HDF5 file of the cache.

Each HDF5 object takes about 0.2 ms to make, and a fit has hundreds of small parts. So the tree is one JSON text, its
small arrays lie end to end in one dataset, and only a large array has a dataset of its own. Nothing is unpickled,
because a cache may be shared.
"""

import io
import json
import math
import typing
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO

import h5py
import numpy as np
from msgspec.structs import asdict

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen

LARGE_BYTES = 2**18  # past this, copying an array costs more than a dataset does

_hints = cache(typing.get_type_hints)


def _family(kind: type) -> dict[str, type]:
    """A field may hold a subclass of the class that it names."""
    subclasses: list[type] = kind.__subclasses__()
    children = {name: one for child in subclasses for name, one in _family(child).items()}
    return {kind.__name__: kind} | children


def _packed(value: Any, small: io.BytesIO, large: list[Array]) -> Any:
    """JSON data for `value`, whose arrays are added to `small` or `large`."""
    if isinstance(value, Frozen):
        fields = {name: _packed(item, small, large) for name, item in asdict(value).items()}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, tuple | list):
        return [_packed(item, small, large) for item in value]
    if isinstance(value, np.ndarray):
        if value.nbytes > LARGE_BYTES:
            large.append(value)
            return {"dataset": str(len(large) - 1)}
        start = small.tell()
        small.write(value.tobytes())
        return {"start": start, "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, complex | np.complexfloating):
        return {"real": float(value.real), "imag": float(value.imag)}
    return value.value if isinstance(value, Enum) else value.item() if isinstance(value, np.generic) else value


def _unpacked(data: Any, kind: Any, small: Array, file: h5py.File) -> Any:
    """`kind` is the annotation of the field that held it."""
    if isinstance(kind, UnionType):  # X | None
        kind = typing.get_args(kind)[0]
    match data:
        case {"class": name, "fields": fields}:
            kind = _family(kind)[name]
            return kind(**{key: _unpacked(item, _hints(kind)[key], small, file) for key, item in fields.items()})
        case {"dataset": name}:
            return file[name][()]
        case {"start": start, "dtype": dtype, "shape": shape}:
            return np.frombuffer(small, dtype, math.prod(shape), start).reshape(shape).copy()[()]
        case {"real": real, "imag": imag}:
            return complex(real, imag)
        case list():
            item_kind = next(iter(typing.get_args(kind)), Any)
            return tuple(_unpacked(item, item_kind, small, file) for item in data)
    return kind(data) if isinstance(kind, EnumType) and data is not None else data


class _Target(io.FileIO):
    """HDF5 does not recover from a failed write, so the failure waits until it has closed the file."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            rest = memoryview(content).cast("B")
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.failure else super().truncate(size)


def write_packed(path: Path, value: Any) -> None:
    small, large = io.BytesIO(), list[Array]()
    tree = json.dumps(_packed(value, small, large)).encode()
    with _Target(path, "w+") as target, h5py.File(target, "w") as file:
        file["tree"], file["small"] = np.frombuffer(tree, np.uint8), np.frombuffer(small.getvalue(), np.uint8)
        for number, array in enumerate(large):
            file[str(number)] = array
    if target.failure:
        raise target.failure


def read_packed(source: BinaryIO, kind: type) -> Any:
    """None if the file has the layout of an earlier release."""
    with h5py.File(source, "r") as file:
        if "tree" not in file:
            return None
        return _unpacked(json.loads(file["tree"][()].tobytes()), kind, file["small"][()], file)
