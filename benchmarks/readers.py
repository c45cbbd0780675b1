"""Each reader beside its bare library, both decoding every frame of one file in one process."""

import time
from pathlib import Path

import av
import czifile
import h5py
import imagecodecs
import liffile
import nd2
import numpy as np
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.pipeline.load import blocks
from aiuq_cli.settings.video import VideoSettings
from aiuq_cli.support.machine import available_cores
from aiuq_cli.video.video import open_video

from markdown_rows import heading, show


def write_samples(folder):
    video = aiuq.simulate("bm", {"sigma2": 2}, size=512, frames=200).video
    small = (video // 2).clip(0, 255).astype(np.uint8)
    tifffile.imwrite(folder / "imagej.tif", video, imagej=True)
    tifffile.imwrite(folder / "ome.tif", video, ome=True, metadata={"axes": "TYX"})
    for codec in ("lzw", "zstd"):
        tifffile.imwrite(folder / f"{codec}.tif", video, compression=codec)
    np.save(folder / "array.npy", video)
    for name, codec in (("plain", None), ("gzip", "gzip")):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.create_dataset("video", data=video, compression=codec, chunks=codec and (1, 512, 512))
    for suffix, frames in (("tif", video), ("png", video), ("jpg", small)):
        (folder / suffix).mkdir()
        for number, frame in enumerate(frames):
            (tifffile.imwrite if suffix == "tif" else imagecodecs.imwrite)(
                folder / suffix / f"{number}.{suffix}", frame
            )
    with av.open(folder / "movie.mp4", "w") as file:
        stream = file.add_stream("mpeg4", rate=25, width=512, height=512, bit_rate=20_000_000)
        for frame in (*(av.VideoFrame.from_ndarray(one, "gray") for one in small), None):
            file.mux(stream.encode(frame))


def bare(path):
    """Each frame as an array, by the library's plainest call."""
    if path.is_dir():
        return [(tifffile.imread if path.name == "tif" else imagecodecs.imread)(one).shape for one in path.iterdir()]
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return file["video"][()]
    if path.suffix == ".mp4":
        with av.open(path) as file:
            return [frame.to_ndarray().shape for frame in file.decode(video=0)]
    return {
        ".tif": tifffile.imread,
        ".npy": np.load,
        ".nd2": nd2.imread,
        ".lif": liffile.imread,
        ".czi": czifile.imread,
    }[path.suffix](path)


def ours(path):
    def decode(block):
        return [frame[0].copy().shape for frame in block[1]()]

    with open_video(path, VideoSettings()) as video:
        return list(threaded_map(decode, blocks(video, range(len(video.frames)), bool), available_cores()))


def seconds(read, path):
    began = time.perf_counter()
    read(path)
    return time.perf_counter() - began


def readers(folder, extra):
    """ND2, CZI and LIF have no writer that installs, so they are timed only on files that the user brings."""
    (folder := folder / "formats").mkdir()
    write_samples(folder)
    heading("file", "aiuq (ms)", "over its library")
    for path in [*sorted(folder.iterdir()), *map(Path, extra)]:
        mine, theirs = np.min([[seconds(read, path) for read in (ours, bare)] for _ in range(5)], axis=0)
        show(path.name + "/" * path.is_dir(), f"{1000 * mine:.0f}", f"{mine / theirs:.2f}")
