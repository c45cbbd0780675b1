"""Scenes whose frames are taken at the times in a table."""

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene
from aiuq_cli.support.errors import InputError, UsageError


def _seconds(scene: Scene) -> Array:
    from aiuq_cli.video.times_file import read_times

    assert scene.times
    seconds = read_times(scene.times)[0]
    if len(seconds) < 2 or not (np.diff(seconds) > 0).all():
        raise InputError(f"{scene.times} must hold at least two times, each later than the one before.")
    return seconds - seconds[0]


def scheduled(scene: Scene) -> Scene:
    """With as many frames as there are times, and the shortest step as the frame interval."""
    if not scene.times:
        return scene
    seconds = _seconds(scene)
    settled = {"frames": len(seconds), "frame_interval": float(f"{np.diff(seconds).min():.12g}")}
    for name, value in settled.items():
        if not np.isclose(getattr(scene, name), [value, getattr(Scene(), name)], atol=0).any():
            raise UsageError(f"--times sets the frames and their interval, so leave out --{name.replace('_', '-')}.")
    return scene.model_copy(update=settled)


def frame_starts(scene: Scene) -> Array:
    """When the shutter opens for each frame, in frame intervals."""
    return _seconds(scene) / scene.frame_interval if scene.times else np.arange(scene.frames, dtype=float)
