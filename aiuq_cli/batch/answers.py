"""What a row knows of its video and of its stored result, and how it learns that anew."""

import os
from contextlib import suppress
from copy import replace
from itertools import takewhile
from pathlib import Path

from aiuq_cli.batch.ledger import Answer, Sighting
from aiuq_cli.pipeline.identity import digest_of, digest_of_files, is_settled, stamp_of
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.store import RESULT, numbered, read_stored
from aiuq_cli.settings.video import VideoSettings
from aiuq_cli.support.files import relative_path

RECORDING = ("frames", "pixel_size_um", "frame_interval_s")


def files_of(video: Path) -> list[Path]:
    """The video, or all the files in it if it is a folder."""
    with suppress(OSError):
        return sorted(file for file in video.iterdir() if file.is_file())
    return [video]


def _listed(video: Path, parts: list[str]) -> list[Path]:
    return [video.parent / part if part else video for part in parts]


def settled_stamp(video: Path, parts: list[str]) -> str | None:
    """Changes if any file of the video is written to. None while they are too fresh for that to be sure."""
    stamp = stamp_of(_listed(video, parts) if "" in parts else [*files_of(video), *_listed(video, parts)])
    return digest_of(stamp) if is_settled(stamp) else None


def parts_of(video: Path, files: tuple[Path, ...]) -> list[str]:
    return ["" if file == video else relative_path(file, video.parent) for file in files if file.parent != video]


def content_of(video: Path, files: tuple[Path, ...], digest: str) -> str:
    """The digest of the files, then in a folder that of their names, which number the frames."""
    frames = [file.name for file in files if file.parent == video]
    return digest + digest_of(frames) if frames else digest


def sight(video: Path, seen: Sighting, settings: VideoSettings) -> Sighting:
    """The video as it is now. It is read only if its stamp has changed."""
    stamp = settled_stamp(video, seen.parts)
    if stamp and stamp == seen.stamp:
        return seen
    files = tuple(_listed(video, seen.parts))
    if "" not in seen.parts:
        from aiuq_cli.video.video import open_video

        with open_video(video, settings) as opened:
            files = opened.stack.files
    parts = parts_of(video, files)
    return Sighting(parts, stamp if parts == seen.parts else None, content_of(video, files, digest_of_files(files)))


def _result_stamp(out: Path, folder: str) -> str:
    return str(stamp_of([f"{out}/{folder}/{RESULT}"]))


def _numbers(part: Record) -> Record:
    return {name: part[name] for name in ("parameters", "warnings", "message") if name in part}


def answer_of(result: Record, out: Path, folder: Path, content: str) -> Answer:
    """`result` is stored in `folder`. It has no stamp, so that the first check reads it back."""
    shown = _numbers(result) | {"recording": {name: result["video"][name] for name in RECORDING}}
    if regions := result.get("regions"):
        shown["regions"] = {name: _numbers(region) for name, region in regions.items()}
    return Answer(
        folder=relative_path(folder, out),
        stamp="",
        identity=result["identity"],
        version=result["versions"]["aiuq"],
        content=content,
        settings=result["settings"],
        files=result.get("files", {}),
        created=result["created"],
        shown=shown,
    )


def find_again(answer: Answer, out: Path, label: str) -> Answer | None:
    """The result of this identity, which another run may have set aside. None if it is gone or damaged."""
    with suppress(OSError):
        if _result_stamp(out, answer.folder) == answer.stamp:
            return answer
    newest = (out / answer.folder).with_name(label)
    for folder in (newest, out / answer.folder, *reversed(list(takewhile(os.path.lexists, numbered(newest))))):
        with suppress(OSError, LookupError, TypeError):
            stamp = _result_stamp(out, relative_path(folder, out))
            if (result := read_stored(folder)) and result["identity"] == answer.identity:
                found = answer_of(result, out, folder, answer.content)
                return replace(found, stamp=stamp, settings=answer.settings, files=answer.files, drawing=answer.drawing)
    return None
