"""The Python API. Keywords are the options of the command line, with underscores; see docs/python.md."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from aiuq_cli.commands.request import Request
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline import store
from aiuq_cli.pipeline.identity import digest_of_bytes
from aiuq_cli.report.notebook import Result as Result
from aiuq_cli.results.result import typed
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entries, Entry, read_config, settle
from aiuq_cli.settings.groups import GroupSettings
from aiuq_cli.settings.inference import CalibrateSettings, SampleSettings
from aiuq_cli.settings.latent import DecomposeSettings
from aiuq_cli.settings.many import BatchOptions, SeriesSettings
from aiuq_cli.settings.scene import Scene
from aiuq_cli.settings.schema import AnalysisSettings, Caching, CompareSettings, DdmSettings, FitSettings, MapSettings
from aiuq_cli.simulation.camera import Simulation
from aiuq_cli.support.files import write_file

type Location = str | os.PathLike[str]
type Source = Location | Array

IMAGE_KEYS = ("mask", "regions")  # settings that name an image file, and here take an array too


class Simulated(NamedTuple):
    video: Array  # uint16 (frame, y, x)
    truth: dict[str, float]
    trajectories: Array  # (frame, particle, x and y) in um


def _source(video: Source) -> Path | Array:
    return Path(video) if isinstance(video, str | os.PathLike) else np.asarray(video)


def _image_file(name: str, image: Array, folder: Path) -> Path:
    """A file that is named after its content, so that one array always gives the same setting."""
    import tifffile

    content = io.BytesIO()
    tifffile.imwrite(content, image.astype(np.uint8) if image.dtype == bool else image)
    path = folder / f"{name}-{digest_of_bytes(content.getvalue())[:12]}.tif"
    folder.mkdir(parents=True, exist_ok=True)
    write_file(path, content.getvalue())
    return path


def _entries(options: Mapping[str, Any], images: Callable[[], Path] = Path) -> Entries:
    """Keywords as settings. A slice or a range becomes START:STOP:STEP, and an image becomes a file in `images()`."""

    def written(name: str, value: Any) -> Any:
        if isinstance(value, slice | range):
            return ":".join("" if end is None else str(end) for end in (value.start, value.stop, value.step))
        return _image_file(name, value, images()) if name in IMAGE_KEYS and isinstance(value, np.ndarray) else value

    return {name: Entry(written(name, value), name) for name, value in options.items() if value is not None}


@contextmanager
def _request[Schema: Settings](
    schema: type[Schema], sources: Sequence[object], options: Mapping[str, Any], own: Sequence[Mapping[str, Any]] = ()
) -> Iterator[Request[Schema]]:
    """`own` holds the options of each source, which win over those of all."""
    options = dict(options)
    config = read_config(Path(file)) if (file := options.pop("config", None)) else {}
    if issubclass(schema, Caching) and "cache_dir" not in options and any(isinstance(s, np.ndarray) for s in sources):
        options.setdefault("no_cache", True)
    with ExitStack() as resources, threadpool_limits(1):

        def images() -> Path:
            """They are kept beside a result that is stored, so that it can be run again."""
            kept = options.get("out") or ((options.get("report") or options.get("figures")) and ".")
            return Path(kept or resources.enter_context(TemporaryDirectory())).expanduser() / "images.aiuq"

        members = [_entries(options | dict(one), images) for one in own]
        yield Request(schema, config, {} if own else _entries(options, images), members)


def _analysis(name: str, schema: type[Settings], source: object, options: Mapping[str, Any]) -> Result:
    with _request(schema, [source], options) as request:
        return Result(request.run(name, source))


def fit(video: Source, model: str | None = None, **options: Any) -> Result:
    """Fit a file, a folder of frames, or an array shaped (frame, y, x).

    Nothing is written unless `out`, `report` or `figures` is given, and an array is cached only if `cache_dir` is.
    """
    return _analysis("fit", FitSettings, _source(video), {"model": model} | options)


def fit_jointly(
    videos: Sequence[Source | tuple[Source, Mapping[str, Any]]], model: str | None = None, **options: Any
) -> Result:
    """Fit recordings of one sample together. A video may come paired with options of its own."""
    pairs = [video if isinstance(video, tuple) else (video, {}) for video in videos]
    sources = [_source(video) for video, _ in pairs]
    with _request(FitSettings, sources, {"model": model} | options, [own for _, own in pairs]) as request:
        return Result(request.run_jointly(sources))


def compare(video: Source, **options: Any) -> Result:
    """Rank the models, as `fit` takes its arguments. The winner is `best`."""
    return _analysis("compare", CompareSettings, _source(video), options)


def ddm(video: Source, **options: Any) -> Result:
    """Classical differential dynamic microscopy, as `fit` takes its arguments. With `out`, the exports are kept."""
    return _analysis("ddm", DdmSettings, _source(video), options)


def map(video: Source, model: str | None = None, **options: Any) -> Result:
    """The parameters and the flow on overlapping tiles, as `fit` takes its arguments. They are in `map.layers`."""
    return _analysis("map", MapSettings, _source(video), {"model": model} | options)


def series(videos: Source | Sequence[Source] = (), model: str | None = None, **options: Any) -> Result:
    """Fits against time: of one video and `window`, of a list of videos and `times`, or of a `sheet`."""
    listed: Sequence[Any] = videos if isinstance(videos, list | tuple) else [videos]
    sources = [_source(video) for video in listed]
    with _request(SeriesSettings, sources, {"model": model} | options) as request:
        return Result(request.run_series(sources))


def batch(paths: Location | Sequence[Location] = (), model: str | None = None, **options: Any) -> Result:
    """Fit the videos in files, folders and globs, or in a `sheet`, into `out`. A failure costs only its own row.

    It uses one worker unless `jobs` is given. With more, a script needs the guard `if __name__ == "__main__":`.
    """
    from aiuq_cli.batch.run import run_batch

    found = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    with _request(BatchOptions, [], {"model": model, "jobs": 1, "out": "batch.aiuq"} | options) as request:
        return Result(typed(run_batch(found, request.config, request.options, in_process=True)))


def info(video: Location, **options: Any) -> dict[str, Any]:
    """A file's axes and calibration, as `aiuq info --json` prints them."""
    from aiuq_cli.analyses.info import video_info

    with _request(AnalysisSettings, [], options) as request:
        return video_info(Path(video), request.settings_of(Path(video)))


def groups(results: Location | Result, by: str | None = None, **options: Any) -> Result:
    """Compare the conditions in the column `by` of a batch: its result, its folder or its summary.csv."""
    with _request(GroupSettings, [], {"by": by} | options) as request:
        return Result(request.run_groups(Path(results["folder"] if isinstance(results, Result) else results)))


def sample(video: Source, model: str | None = None, **options: Any) -> Result:
    """The posterior, as `fit` takes its arguments. With `out`, the chains are kept."""
    return _analysis("sample", SampleSettings, _source(video), {"model": model} | options)


def calibrate(
    table: Location | Mapping[str, Array], model: str | Callable[..., Any] | None = None, **options: Any
) -> Result:
    """Fit a formula or a function to a CSV file, or to columns by name."""
    source = Path(table) if isinstance(table, str | os.PathLike) else table
    return _analysis("calibrate", CalibrateSettings, source, {"model": model} | options)


def decompose(data: Source, method: str | None = None, **options: Any) -> Result:
    """Latent factors of a video, or of a table or array with a row for each time. With `out`, the images are kept."""
    return _analysis("decompose", DecomposeSettings, _source(data), {"method": method} | options)


def simulate(model: str, parameters: Mapping[str, float], **options: Any) -> Simulated:
    """A video in memory. Parameters are in um and s, and a pixel and a frame are 1 um and 1 s unless given."""
    simulation = Simulation.of(settle(Scene, _entries({"model": model, "set": parameters} | options)))
    with threadpool_limits(1):
        video = np.fromiter(simulation.frames(), (np.uint16, simulation.shape[1:]), simulation.shape[0])
    paths = simulation.paths.positions[:, 0] * simulation.scene.pixel_size
    return Simulated(video, simulation.truth.stated, np.stack([paths.real, paths.imag], axis=-1))


def load_result(path: Location) -> Result:
    """A stored result, from result.json or from a folder that holds one."""
    return Result(typed(store.load_result(Path(path))))
