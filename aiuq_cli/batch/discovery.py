"""Finding the videos under files, folders and globs."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import tifffile

from aiuq_cli.pipeline.store import SUFFIX
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.video.folder import TIFF_SUFFIXES, holds_one_frame, sequences
from aiuq_cli.video.formats import BY_SUFFIX, is_glob
from aiuq_cli.video.video import MIN_FRAMES

_LATER_PART = re.compile(r"(.*_MMStack.*)_\d+(\.ome\.tif)")  # Micro-Manager starts a new file every 4 GB


def _is_one_frame(path: Path) -> bool:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return True
    try:
        with tifffile.TiffFile(path) as file:
            return holds_one_frame(file)
    except Exception:  # a damaged file says nothing about its neighbours
        return False


def _videos_in(folder: Path, names: Collection[str]) -> Iterator[Path]:
    files = [folder / name for name in sorted(names) if not name.startswith(".")]
    frames = {
        file
        for group in sequences(files).values()
        if len(group) >= MIN_FRAMES and sum(_is_one_frame(group[place]) for place in (0, len(group) // 2, -1)) >= 2
        for file in group
    }
    if frames:
        yield folder
    for file in files:
        part = _LATER_PART.fullmatch(file.name)
        stray = frames and file.suffix.lower() in TIFF_SUFFIXES and (file in frames or _is_one_frame(file))
        if file.suffix.lower() in BY_SUFFIX and not stray and not (part and part[1] + part[2] in names):
            yield file


def _walk(root: Path, cache: Path | None) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        unreadable.append(Path(error.filename))

    unreadable: list[Path] = []
    for folder, children, names in os.walk(root, onerror=refuse):
        children[:] = sorted(
            name
            for name in children
            if not (name.startswith(".") or name.endswith(SUFFIX) or Path(folder, name) == cache)
        )
        yield from _videos_in(Path(folder), set(names))
    yield from unreadable  # each becomes a failed row, and so is seen


def find_videos(paths: Iterable[Path], cache: Path | None) -> dict[Path, Path]:
    """Each video, with the folder from which the search for it began."""
    found: dict[Path, Path] = {}
    for given in map(absolute, paths):
        if is_glob(given):
            root = next(folder for folder in given.parents if folder.exists())
            matches = [Path(name) for name in sorted(glob.glob(str(given), recursive=True))]  # noqa: PTH207
            matches = [
                match for match in matches if not any(part.endswith(SUFFIX) for part in match.relative_to(root).parts)
            ]
            folders: dict[Path, set[str]] = {}
            for file in filter(Path.is_file, matches):
                folders.setdefault(file.parent, set()).add(file.name)
            videos = [video for match in matches if match.is_dir() for video in _walk(match, cache)]
            videos += [video for folder, names in folders.items() for video in _videos_in(folder, names)]
        elif given.is_dir():
            root, videos = given, list(_walk(given, cache))
        elif given.exists():
            root, videos = given.parent, [given]
        else:
            raise InputError(f"{given} does not exist.")
        for video in videos:
            found.setdefault(video, root)
    return found
