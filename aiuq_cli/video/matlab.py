"""MATLAB's .mat files, whose videos are arrays of rows, columns, perhaps colours, and frames."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from copy import replace
from pathlib import Path
from typing import Any

import h5py

from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.machine import available_memory
from aiuq_cli.video.arrays import array_stack
from aiuq_cli.video.hdf5 import open_file
from aiuq_cli.video.stack import Stack, choose_image

BYTES = {"double": 8, "single": 4, "logical": 1} | {f"{u}int{8 * n}": n for u in ("", "u") for n in (1, 2, 4, 8)}


class _Reversed:
    """Version 7.3 is HDF5, with the axes in the opposite order."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape[::-1], dataset.dtype

    def __getitem__(self, where: tuple[Any, ...]) -> Any:
        return self._dataset[where[::-1]].T


def _usual_axes(sizes: Sequence[int]) -> str | None:
    """As VideoReader returns them, where a third axis of one or three is colour."""
    return "YXT" if len(sizes) == 3 else {1: "YX.T", 3: "YXST"}.get(sizes[2]) if len(sizes) == 4 else None


def _describe(sizes: Sequence[int]) -> str:
    return " × ".join(map(str, sizes))


def _from_hdf5(path: Path, wanted: str | None, resources: ExitStack) -> tuple[str, Any]:
    file = open_file(path, resources)
    arrays = {name: _Reversed(item) for name, item in file.items() if getattr(item, "ndim", 0) >= 3}
    return choose_image(path, arrays, lambda array: _describe(array.shape), wanted)


def _from_older(path: Path, wanted: str | None) -> tuple[str, Any]:
    """These versions compress a variable as a whole, so it is read as a whole."""
    from scipy.io import loadmat, whosmat

    listed = {name: (sizes, kind) for name, sizes, kind in whosmat(path) if len(sizes) >= 3 and kind in BYTES}
    name, (sizes, kind) = choose_image(path, listed, lambda one: _describe(one[0]), wanted)
    if (size := math.prod(sizes) * BYTES[kind]) > available_memory() / 2:
        raise InputError(f"{name} in {path} takes {size / 1e6:.0f} MB, over half of the memory. Save it with -v7.3.")
    return name, loadmat(path, variable_names=[name])[name]


def open_mat(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    wanted = selection.image
    name, array = _from_hdf5(path, wanted, resources) if h5py.is_hdf5(path) else _from_older(path, wanted)
    return replace(array_stack(path, lambda: array, _usual_axes(array.shape), selection, "MATLAB"), image=name)
