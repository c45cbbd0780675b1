"""What cameras and programs do to a whole video, for validate.py."""

import io

import av
import numpy as np


def unchanged(video):
    return video


def interlaced(video):
    """Odd rows come from half a frame later."""
    frames = video[::2].copy()
    frames[:, 1::2] = video[1::2, 1::2]
    return frames


def less_mean(video):
    return video - video.mean(axis=0)


def less_median(video):
    return video - np.median(video, axis=0)


def compressed(video):
    """Through H.264 at the encoder's default quality."""
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as movie:
        stream = movie.add_stream("libx264", rate=25)
        stream.cctx.height, stream.cctx.width = video.shape[1:]
        for frame in (
            *(av.VideoFrame.from_ndarray(one, "gray") for one in (video // 4).clip(0, 255).astype("u1")),
            None,
        ):
            movie.mux(stream.encode(frame))
    content.seek(0)
    with av.open(content, "r") as movie:
        return np.array([frame.to_ndarray(format="gray") for frame in movie.decode(video=0)])
