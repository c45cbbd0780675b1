"""A simulation on disk: a TIFF, NAME.truth.json and NAME.trajectories.csv."""

import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from aiuq_cli import __version__
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.camera import Simulation
from aiuq_cli.simulation.schedule import frame_starts
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.files import json_bytes, replacing, write_file

SOFTWARE = "aiuq simulate"
CLASSIC_TIFF_BYTES = 2**32 - 2**27  # past this, ImageJ's format keeps one page header only


def _is_ours(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as file:
            return file.pages.first.software == SOFTWARE
    except OSError, ValueError:
        return False


def _write_trajectories(path: Path, simulation: Simulation) -> None:
    """Where each particle is as the shutter opens, not wrapped at the edges of the sample."""
    positions = simulation.paths.positions[:, 0] * simulation.scene.pixel_size
    lines = "".join(f"@,{particle},%.6g,%.6g\n" for particle in range(positions.shape[1]))
    with replacing(path, durable=False) as partial, partial.open("w") as file:
        file.write("frame,particle,x_um,y_um\n")
        for frame, where in enumerate(positions):
            file.write(lines.replace("@", str(frame)) % tuple(where.view(float).tolist()))


def _dialect(scene: Scene, large: bool) -> dict[str, Any]:
    """How tifffile is to state the calibration. ImageJ's format has no place for the time of each frame."""
    if not scene.times:
        stated = {"axes": "TYX", "unit": "um", "finterval": scene.frame_interval}
        return {"imagej": True, "resolution": (1 / scene.pixel_size,) * 2, "metadata": stated, "truncate": large}
    stamps = {"DeltaT": (frame_starts(scene) * scene.frame_interval).tolist()}
    stated = {"axes": "TYX", "PhysicalSizeX": scene.pixel_size, "PhysicalSizeY": scene.pixel_size, "Plane": stamps}
    return {"ome": True, "metadata": stated, "bigtiff": large, "photometric": "minisblack"}


def export(simulation: Simulation, path: Path, progress: Callable[[str, float], None]) -> dict[str, Any]:
    scene, size = simulation.scene, 2 * math.prod(simulation.shape)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise UsageError(f"{path} must end in .tif.")
    if path.exists() and not _is_ours(path):
        raise UsageError(f"{path} exists and is not a simulation, so it is left as it is. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if size > shutil.disk_usage(path.parent).free:
        raise UsageError(f"The video would take {size / 1e9:.1f} GB, which is more than the disk has free.")

    def frames() -> Iterator[Array]:
        for index, frame in enumerate(simulation.frames()):
            progress("simulate", index / scene.frames)
            yield frame

    with replacing(path, durable=False) as partial:
        tifffile.imwrite(
            partial,
            frames(),
            shape=simulation.shape,
            dtype=np.uint16,
            software=SOFTWARE,
            **_dialect(scene, size > CLASSIC_TIFF_BYTES),
        )
    _write_trajectories(path.with_suffix(".trajectories.csv"), simulation)
    settings = scene.model_dump(mode="json", exclude={"threads"})
    truth = {
        "format_version": 1,
        "model": scene.model,
        "parameters": simulation.truth.stated,
        "settings": settings,
        "versions": {"aiuq": __version__},
    }
    write_file(path.with_suffix(".truth.json"), json_bytes(truth))
    return truth
