"""`aiuq info`: what a file holds, from its headers."""

import math
from pathlib import Path

from aiuq_cli.pipeline.memory import BYTES_PER_VALUE, job_bytes
from aiuq_cli.pipeline.record import FORMAT_VERSION, Record
from aiuq_cli.scattering.modes.spectrum import MAX_VALUES
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.support.machine import available_cores
from aiuq_cli.video.video import open_video, stored_axes


def video_info(path: Path, settings: AnalysisSettings) -> Record:
    with open_video(path, settings) as video:
        if video.cut_off:
            raise video.cut_off
        stack, calibration = video.stack, video.calibration
        timing, pixels = calibration.timing, len(video.frames) * math.prod(video.shape)
        stamps = {"shortest_s": timing.shortest, "longest_s": timing.longest, "jitter": timing.jitter} if timing else {}
        memory = job_bytes(video, settings.threads or available_cores()) + BYTES_PER_VALUE * min(
            MAX_VALUES, 0.4 * pixels
        )
        return {
            "format_version": FORMAT_VERSION,
            "video": video.describe(),
            "file": {
                "path": str(path),
                "format": stack.format,
                "image": stack.image,
                "axes": stored_axes(stack),
                "type": stack.dtype.name,
                "bytes": sum(file.stat().st_size for file in stack.files),
                "pixel_aspect": calibration.aspect,
                "playback_fps": calibration.playback_fps,
            },
            "timing": {
                "stamps": bool(timing),
                "even": calibration.even and not calibration.untimed,
                **stamps,
                "gaps_after": [video.frames[step] for step in calibration.gaps],
            },
            "distrusted": [{"about": doubt.about, "why": doubt.why} for doubt in calibration.doubts],
            "job": {"pixels": pixels, "memory_bytes": int(memory)},
            "obstacle": video.obstacle and str(video.obstacle),
            "warnings": [notice._asdict() for notice in calibration.notices],
        }
