"""A small video, and the ways in which the tests of the readers write and read it."""

import av
import imagecodecs
import numpy as np
from tifffile import imwrite

from aiuq_cli.analyses.info import video_info
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.video.video import open_video

VIDEO = np.random.default_rng(0).integers(1, 250, (20, 32, 48), dtype=np.uint16)
OTHER = VIDEO[::-1]


def read(path, **options):
    with open_video(path, AnalysisSettings(**options)) as video:
        if video.obstacle:
            raise video.obstacle
        return np.array(list(video.read(range(len(video.frames)))))


def info(path, **options):
    return video_info(path, AnalysisSettings(**options))


def frames_in(folder, name="img{}.png", numbers=range(1, 21)):
    folder.mkdir(exist_ok=True)
    for number, frame in zip(numbers, VIDEO, strict=False):
        path = folder / name.format(number)
        imwrite(path, frame) if path.suffix.lower() == ".tif" else path.write_bytes(imagecodecs.png_encode(frame))
    return folder


def movie(path, codec="ffv1", pixels="gray", ticks=range(20), rate=25):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=rate, width=48, height=32, pix_fmt=pixels)
        for tick, image in zip(ticks, VIDEO, strict=False):
            frame = av.VideoFrame.from_ndarray(image.astype(np.uint8), "gray")
            frame.pts = tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
