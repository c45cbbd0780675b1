"""A stage's value, a tree of `Frozen` objects, tuples, arrays and numbers, as one file of the cache.

Each HDF5 object takes about a millisecond to make, and a fit has hundreds of small parts. So the tree is one
MessagePack text, and only the large arrays of a bulky value are datasets beside it. Nothing is unpickled, because a
cache may be shared.
"""

import io
import typing
from enum import Enum, EnumType
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO

import h5py
import numpy as np
from msgspec import msgpack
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


def _packed(value: Any, large: list[Array] | None = None) -> Any:
    """Plain data for `value`, whose large arrays go into that list if there is one."""
    if isinstance(value, Frozen):
        fields = {name: _packed(item, large) for name, item in asdict(value).items()}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, tuple | list):
        return [_packed(item, large) for item in value]
    if isinstance(value, np.ndarray):
        if large is not None and value.nbytes > LARGE_BYTES:
            large.append(value)
            return {"dataset": str(len(large) - 1)}
        return {"bytes": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}
    if isinstance(value, complex | np.complexfloating):
        return {"real": float(value.real), "imag": float(value.imag)}
    return value.value if isinstance(value, Enum) else value.item() if isinstance(value, np.generic) else value


def _unpacked(data: Any, kind: Any, file: h5py.File | None = None) -> Any:
    """`kind` is the annotation of the field that held it."""
    if isinstance(kind, UnionType):  # X | None
        kind = typing.get_args(kind)[0]
    match data:
        case {"class": name, "fields": fields}:
            kind = _family(kind)[name]
            return kind(**{key: _unpacked(item, _hints(kind)[key], file) for key, item in fields.items()})
        case {"dataset": name} if file:
            return file[name][()]
        case {"bytes": content, "dtype": dtype, "shape": shape}:
            return np.frombuffer(content, dtype).reshape(shape).copy()[()]
        case {"real": real, "imag": imag}:
            return complex(real, imag)
        case list():
            item_kind = next(iter(typing.get_args(kind)), Any)
            return tuple(_unpacked(item, item_kind, file) for item in data)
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


def to_msgpack(value: Any) -> bytes:
    return msgpack.encode(_packed(value))


def from_msgpack(content: bytes, kind: type) -> Any:
    return _unpacked(msgpack.decode(content), kind)


def write_hdf5(path: Path, value: Any) -> None:
    large = list[Array]()
    tree = msgpack.encode(_packed(value, large))
    with _Target(path, "w+") as target, h5py.File(target, "w") as file:
        file["msgpack"] = np.frombuffer(tree, np.uint8)
        for number, array in enumerate(large):
            file[str(number)] = array
    if target.failure:
        raise target.failure


def read_hdf5(source: BinaryIO, kind: type) -> Any:
    """None if the file has the layout of an earlier release."""
    with h5py.File(source, "r") as file:
        return _unpacked(msgpack.decode(file["msgpack"][()].data), kind, file) if "msgpack" in file else None
