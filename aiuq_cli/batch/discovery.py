"""Finding the videos under files, folders and globs."""

import glob
import os
from collections import deque
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from itertools import takewhile
from pathlib import Path, PurePath

from aiuq_cli.pipeline.store import SUFFIX
from aiuq_cli.support.errors import InputError
from aiuq_cli.support.files import absolute
from aiuq_cli.video.formats import BY_SUFFIX, FRAMES, ZARR_MARKS, is_glob

READABLE = (*BY_SUFFIX, *FRAMES.suffixes)


def _videos_in(folder: Path, names: Collection[str], known: Container[str]) -> Iterable[Path]:
    """Where every file has been fitted as a video, none needs opening, and the readers need not even be imported."""
    readable = sorted(name for name in names if name.lower().endswith(READABLE) and not name.startswith("."))
    if all(f"{folder}{os.sep}{name}" in known for name in readable):
        return [folder / name for name in readable]
    from aiuq_cli.batch.frames import videos_among

    return videos_among(folder, names)


def is_excluded(path: Path, root: Path, patterns: Collection[str]) -> bool:
    """Whether a pattern matches the end of the path, or that of a folder between it and `root`."""
    for pattern in map(PurePath, patterns):
        forms = (PurePath("**", pattern), PurePath("**", glob.escape(str(pattern))))
        for part in (path, *takewhile(lambda folder: folder != root and folder.is_relative_to(root), path.parents)):
            if any(part.full_match(form, case_sensitive=False) for form in forms):
                return True
    return False


def _walk(root: Path, passed_over: Callable[[Path], bool], known: Container[str]) -> Iterator[Path]:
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
        for video in _videos_in(folder, {item.name for item in items} - children, known):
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


def find_videos(
    paths: Iterable[Path], cache: Path | None, exclude: Collection[str] = (), known: Container[str] = ()
) -> dict[Path, Path]:
    """Each video, with the folder from which the search for it began. `known` are paths that are known to be videos."""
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
            videos = [video for match in matches if match.is_dir() for video in _walk(match, passed_over, known)]
            videos += [video for folder, names in folders.items() for video in _videos_in(folder, names, known)]
        elif given.is_dir():
            videos = list(_walk(given, passed_over, known))
        elif given.exists():
            videos = [given]
        else:
            raise InputError(f"{given} does not exist.")
        for video in videos:
            if not is_excluded(video, root, exclude):
                found.setdefault(video, root)
    return found
