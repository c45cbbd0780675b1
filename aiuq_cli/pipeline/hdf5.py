"""HDF5: frozen dataclasses for the cache, and plain arrays for users."""

import dataclasses
import io
import typing
from collections.abc import Mapping
from enum import EnumType, IntEnum
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.record import FORMAT_VERSION

KIND = "__class__"  # the attribute that names a group's class, which may be a subclass of the one that is expected

_hints = cache(typing.get_type_hints)


def _family(kind: type) -> dict[str, type]:
    return {kind.__name__: kind} | {
        name: one for child in kind.__subclasses__() for name, one in _family(child).items()
    }


def _put(group: h5py.Group, name: str, value: Any) -> None:
    if dataclasses.is_dataclass(value):
        child = group.create_group(name)
        child.attrs[KIND] = type(value).__name__
        for field in dataclasses.fields(value):
            _put(child, field.name, getattr(value, field.name))
    elif isinstance(value, tuple) and value and dataclasses.is_dataclass(value[0]):
        child = group.create_group(name)
        for number, item in enumerate(value):
            _put(child, str(number), item)
    elif isinstance(value, np.ndarray):
        group[name] = value
    elif value is not None:
        group.attrs[name] = int(value) if isinstance(value, IntEnum) else value


def _get(group: h5py.Group, name: str, kind: Any) -> Any:
    if name in group.attrs:
        value = np.asarray(group.attrs[name]).tolist()
        if isinstance(kind, EnumType):
            return kind(value)
        return tuple(value) if isinstance(value, list) else value
    item = group.get(name)
    if not isinstance(item, h5py.Group):
        return None if item is None else item[()]
    if typing.get_origin(kind) is tuple:
        return tuple(_get(item, str(number), typing.get_args(kind)[0]) for number in range(len(item)))
    kind = _family(kind)[item.attrs[KIND]]
    return kind(**{field.name: _get(item, field.name, _hints(kind)[field.name]) for field in dataclasses.fields(kind)})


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


def write_hdf5(path: Path, value: Any) -> None:
    with _Target(path, "w+") as target, h5py.File(target, "w") as file:
        _put(file, "value", value)
    if target.failure:
        raise target.failure


def arrays_hdf5(arrays: Mapping[str, tuple[Array, str]]) -> bytes:
    """A file with a dataset for each array and its unit."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, (values, unit) in arrays.items():
            file.create_dataset(name, data=values).attrs["unit"] = unit
    return content.getvalue()


def read_hdf5(source: BinaryIO, kind: type) -> Any:
    with h5py.File(source, "r") as file:
        return _get(file, "value", kind)
