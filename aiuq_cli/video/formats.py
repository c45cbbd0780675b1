"""Which reader opens which file. A new format is a module with a `Reader`, and a row here."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import AiuqError, InputError
from aiuq_cli.support.process import imported

if TYPE_CHECKING:
    from aiuq_cli.video.stack import Reader, Stack


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    module: str
    reader: str
    package: str | None = None  # that an extra installs


FRAMES = Format("image", (".png", ".jpg", ".jpeg", ".bmp"), "folder", "open_folder")
ZARR = Format("Zarr", (".zarr",), "ome_zarr", "open_zarr", "zarr")
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8", ".stk", ".lsm"), "tiff", "open_tiff"),
    Format("NumPy", (".npy",), "arrays", "open_npy"),
    Format("HDF5", (".h5", ".hdf5", ".hdf", ".nxs"), "hdf5", "open_hdf5"),
    Format("MATLAB", (".mat",), "matlab", "open_mat"),
    Format("ND2", (".nd2",), "nikon", "open_nd2", "nd2"),
    Format("CZI", (".czi",), "zeiss", "open_czi", "czifile"),
    Format("LIF", (".lif",), "leica", "open_lif", "liffile"),
    Format("movie", (".avi", ".mp4", ".mov", ".m4v", ".mkv", ".cine"), "movie", "open_movie", "av"),
)
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}


def is_glob(path: Path) -> bool:
    return any(mark in str(path) for mark in "*?[") and not path.exists()


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)


def missing_package(what: str, package: str) -> InputError:
    command = shlex.join([sys.executable, "-m", "pip", "install", package])
    return InputError(f"Reading {what} needs {package}. Install it with: {command}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders raise almost anything on a damaged file. Here all of it becomes one short error."""
    try:
        yield
    except AiuqError, MemoryError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except Exception as error:
        cause = str(error).splitlines()[0][:160] if str(error) else type(error).__name__
        raise InputError(f"{path} is damaged, cut off or not what its name says ({cause}).") from error


def _format_of(path: Path) -> Format:
    if is_zarr(path):
        return ZARR
    if path.is_dir() or is_glob(path):
        return FRAMES
    if not path.is_file():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    if path.suffix.lower() in FRAMES.suffixes:
        raise InputError(f"{path} is one image. Name the folder that holds all the frames.")
    if path.suffix.lower() not in BY_SUFFIX:
        raise InputError(
            f"{path} is not of a type that aiuq reads: {' '.join(BY_SUFFIX)}, Zarr, or a folder of frames."
        )
    return BY_SUFFIX[path.suffix.lower()]


def _reader(format: Format) -> Reader:
    try:
        return getattr(imported(f"aiuq_cli.video.{format.module}"), format.reader)
    except ModuleNotFoundError as error:
        if format.package is None:
            raise
        raise missing_package(f"{format.name} files", format.package) from error


def open_stack(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    with reading(path):
        format = _format_of(path)
    reader = _reader(format)
    with reading(path):
        return reader(path, selection, resources)
