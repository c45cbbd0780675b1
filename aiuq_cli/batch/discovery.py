"""Finding the videos under files, folders and globs."""

import glob
import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import takewhile
from pathlib import Path, PurePath

import tifffile

from aiuq_cli.pipeline.store import SUFFIX
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.video.folder import TIFF_SUFFIXES, holds_one_frame, sequences
from aiuq_cli.video.formats import BY_SUFFIX, ZARR_MARKS, is_glob
from aiuq_cli.video.micromanager import first_part
from aiuq_cli.video.video import MIN_FRAMES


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
        stray = frames and file.suffix.lower() in TIFF_SUFFIXES and (file in frames or _is_one_frame(file))
        if file.suffix.lower() in BY_SUFFIX and not stray and first_part(file.name) not in names:
            yield file


def is_excluded(path: Path, root: Path, patterns: Collection[str]) -> bool:
    """Whether a pattern matches the end of the path, or that of a folder between it and `root`."""
    for pattern in map(PurePath, patterns):
        forms = (PurePath("**", pattern), PurePath("**", glob.escape(str(pattern))))
        for part in (path, *takewhile(lambda folder: folder != root and folder.is_relative_to(root), path.parents)):
            if any(part.full_match(form, case_sensitive=False) for form in forms):
                return True
    return False


def _walk(root: Path, passed_over: Callable[[Path], bool]) -> Iterator[Path]:
    """Links are followed last, so that what is also reached without one is found once, under its own name."""
    real_root = root.resolve()
    folders, linked_files, seen = deque([root]), [], set[str]()
    while folders:
        folder = folders.pop()
        if (real := os.path.realpath(folder)) in seen or (folder != root and real_root.is_relative_to(real)):
            continue
        seen.add(real)
        try:
            items = list(os.scandir(folder))
        except OSError:
            yield folder  # it becomes a failed row, and so is seen
            continue
        if any(item.name in ZARR_MARKS for item in items):
            yield folder
            continue
        items = [item for item in items if not item.name.startswith(".")]
        links = {item.name for item in items if item.is_symlink()}
        children = {item.name for item in items if (os.path.isdir(item) if item.name in links else item.is_dir())}  # noqa: PTH112
        for name in sorted(children, reverse=True):
            if not name.endswith(SUFFIX) and not passed_over(folder / name):
                (folders.appendleft if name in links else folders.append)(folder / name)
        for video in _videos_in(folder, {item.name for item in items} - children):
            if video != folder and video.name in links:
                linked_files.append(video)
            else:
                seen.add(f"{real}{os.sep}{video.name}")
                yield video
    for link in linked_files:
        if (real := os.path.realpath(link)) not in seen:
            seen.add(real)
            yield link


def search_root(given: Path) -> Path:
    """The folder from which the search of a file, a folder or a glob begins."""
    return next(folder for folder in (given, *given.parents) if folder.is_dir())


def find_videos(paths: Iterable[Path], cache: Path | None, exclude: Collection[str] = ()) -> dict[Path, Path]:
    """Each video, with the folder from which the search for it began."""
    found: dict[Path, Path] = {}
    for given in map(absolute, paths):
        root = search_root(given)

        def passed_over(folder: Path, root: Path = root) -> bool:
            return folder == cache or is_excluded(folder, root, exclude)

        if is_glob(given):
            matches = [Path(name) for name in sorted(glob.glob(str(given), recursive=True))]  # noqa: PTH207
            matches = [
                match for match in matches if not any(part.endswith(SUFFIX) for part in match.relative_to(root).parts)
            ]
            folders: dict[Path, set[str]] = {}
            for file in filter(Path.is_file, matches):
                folders.setdefault(file.parent, set()).add(file.name)
            videos = [video for match in matches if match.is_dir() for video in _walk(match, passed_over)]
            videos += [video for folder, names in folders.items() for video in _videos_in(folder, names)]
        elif given.is_dir():
            videos = list(_walk(given, passed_over))
        elif given.exists():
            videos = [given]
        else:
            raise InputError(f"{given} does not exist.")
        for video in videos:
            if not is_excluded(video, root, exclude):
                found.setdefault(video, root)
    return found
