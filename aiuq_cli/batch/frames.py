"""Telling the videos in a folder from the frames of one."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import tifffile

from aiuq_cli.video.folder import TIFF_SUFFIXES, holds_one_frame, sequences
from aiuq_cli.video.formats import BY_SUFFIX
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


def _are_frames(group: Sequence[Path]) -> bool:
    """Whether at least two of the first, the last and the middle file hold one frame each."""
    if len(group) < MIN_FRAMES:
        return False
    first = _is_one_frame(group[0])
    return first if first == _is_one_frame(group[-1]) else _is_one_frame(group[len(group) // 2])


def videos_among(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """The folder itself if these files hold a sequence of frames, and each file that starts a video of its own."""
    files = [folder / name for name in sorted(names) if not name.startswith(".")]
    frames = {file for group in sequences(files).values() if _are_frames(group) for file in group}
    if frames:
        yield folder
    for file in files:
        stray = frames and file.suffix.lower() in TIFF_SUFFIXES and (file in frames or _is_one_frame(file))
        if file.suffix.lower() in BY_SUFFIX and not stray and first_part(file.name) not in names:
            yield file
