"""AVI, MP4, MOV, MKV and Phantom CINE, through PyAV. A container's frame rate is a playback rate, not a calibration."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.video import Selection
from aiuq_cli.support.errors import InputError
from aiuq_cli.video.stack import Metadata, NoVideoError, Stack, check_size

# Only these demuxers: FFmpeg would otherwise follow a playlist in disguise to other files and to the network.
OPTIONS = {"format_whitelist": "avi,mov,matroska,cine", "protocol_whitelist": "file"}
LUMA_FIRST = re.compile(r"(yuv[aj]?\d+p|gray|nv\d\d)(\d+le)?")  # pixel formats whose first plane is the brightness
FULL_RANGE: dict[str, Any] = {
    "src_color_range": "JPEG",
    "dst_color_range": "JPEG",
}  # or values below video's black would be clipped


def _open(path: Path) -> av.container.InputContainer:
    return av.open(str(path.absolute()), "r", container_options=OPTIONS)


def _pixels(frame: av.VideoFrame, colour: bool) -> Array:
    deep = max(component.bits for component in frame.format.components) > 8
    if colour:
        return frame.to_ndarray(format="rgb48le" if deep else "rgb24")
    if LUMA_FIRST.fullmatch(frame.format.name) and (plane := frame.planes[0]).line_size > 0:  # as it is stored
        stored: Array = np.frombuffer(plane, "<u2" if deep else "u1")  # type: ignore[call-overload, unused-ignore]
        return stored.reshape(-1, plane.line_size // stored.itemsize)[: frame.height, : frame.width]
    return frame.to_ndarray(format="gray16le" if deep else "gray", **FULL_RANGE)


def _quarter_turns(frame: av.VideoFrame) -> int:
    """Anticlockwise, by which a player turns the frame. A phone stores it as its sensor lay."""
    return round(frame.rotation / 90) % 4


def open_movie(path: Path, selection: Selection, resources: ExitStack) -> Stack:
    with _open(path) as container:
        if not container.streams.video:
            raise NoVideoError(f"{path} holds no video.")
        stream = container.streams.video[0]
        check_size(path, (stream.codec_context.height, stream.codec_context.width), stream.frames)
        lossy = stream.codec_context.codec.lossy
        promised, rate = stream.frames, stream.guessed_rate or stream.average_rate
        promised = (stream.duration or 0) if container.format.name == "cine" else promised  # it ticks once a frame
        tick, widening = float(stream.time_base or 1), float(stream.sample_aspect_ratio or 1)
        packets = [
            (p.pts if p.pts is not None else p.dts, p.is_corrupt, p.is_discard)
            for p in container.demux(stream)
            if p.size
        ]
    ticks = np.sort(np.array([time for time, corrupt, discard in packets if not (corrupt or discard)], float))
    # AVI counts a dropped frame, which has no packet, so its last time says whether the file ends early.
    reached = ticks[-1] + 1 if len(ticks) and path.suffix.lower() == ".avi" else sum(not p[1] for p in packets)
    frames = len(ticks) + max(0, int(promised - reached))

    def decode(indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        with _open(path) as container:
            container.streams.video[0].codec_context.thread_type = "AUTO"
            decoded = enumerate(container.decode(video=0))
            for index in indices:
                frame = next((frame for number, frame in decoded if number == index), None)
                if frame is None or frame.is_corrupt:
                    raise InputError(
                        f"{path} is damaged at frame {index}. Use the frames before it with --frames 0:{index}."
                    )
                yield frame

    (first,) = decode([0])
    turns, colour = _quarter_turns(first), selection.channel is not None

    def planes(indices: Sequence[int]) -> Iterator[Array]:
        return (np.rot90(_pixels(frame, colour), turns) for frame in decode(indices))

    def metadata(indices: Array) -> Metadata:
        known = indices[-1] < len(ticks) and np.isfinite(ticks).all()
        return Metadata(
            "the container",
            playback_fps=float(rate) if rate else None,
            ticks=tick * ticks[indices] if known else None,
            tick=tick,
            aspect=widening if turns % 2 else 1 / widening,
        )

    image = np.rot90(_pixels(first, colour), turns)
    return Stack(
        "movie",
        (("T", frames),),
        image.shape,
        image.dtype,
        planes,
        (path,),
        metadata,
        len(ticks),
        sequential=True,
        lossy=lossy,
    )
