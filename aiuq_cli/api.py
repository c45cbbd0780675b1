"""The Python API. Keywords are the options of the command line, with underscores; see docs/python.md."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from aiuq_cli.analyses.comparing import compare_models
from aiuq_cli.analyses.fitting import fit_video
from aiuq_cli.analyses.joint import fit_videos
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline import store
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.report.publishing import publish
from aiuq_cli.report.terminal import result_lines
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.config import Entry, settle
from aiuq_cli.settings.inference import CalibrateSettings, SampleSettings
from aiuq_cli.settings.latent import DecomposeSettings
from aiuq_cli.settings.scene import Scene
from aiuq_cli.settings.schema import CompareSettings, FitSettings, Output
from aiuq_cli.simulation.camera import Simulation

type Source = str | os.PathLike[str] | Array


class Estimate(NamedTuple):
    """None stands for what the data do not give."""

    estimate: float | None
    lower: float | None
    upper: float | None
    unit: str


class Curve(NamedTuple):
    """NaN stands for what the data do not give."""

    lag: Array
    estimate: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Result(Mapping[str, Any]):
    """The content of result.json, which is read as a mapping, and typed views of its main parts."""

    record: dict[str, Any]

    @property
    def parameters(self) -> dict[str, Estimate]:
        entries = self.get("parameters", {}).items()
        return {name: Estimate(*(entry[key] for key in Estimate._fields)) for name, entry in entries}

    @property
    def msd(self) -> Curve:
        return Curve(*(np.array(self.get("msd", {}).get(key, ()), float) for key in Curve._fields))

    @property
    def warnings(self) -> dict[str, str]:
        """Messages by code."""
        return {warning["code"]: warning["message"] for warning in self["warnings"]}

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.record)

    def __len__(self) -> int:
        return len(self.record)

    def __repr__(self) -> str:
        return "\n".join(result_lines(self.record))


class Simulated(NamedTuple):
    video: Array  # uint16 (frame, y, x)
    truth: dict[str, float]
    trajectories: Array  # (frame, particle, x and y) in um


def _settings[Schema: Settings](schema: type[Schema], options: Mapping[str, Any]) -> Schema:
    return settle(schema, {name: Entry(value, name) for name, value in options.items() if value is not None})


def _source(video: Source) -> Path | Array:
    return Path(video) if isinstance(video, str | os.PathLike) else np.asarray(video)


def _caching(source: Path | Array, options: Mapping[str, Any]) -> dict[str, Any]:
    return {"no_cache": not isinstance(source, Path) and "cache_dir" not in options, **options}


def _finished(
    record: dict[str, Any], source: object, settings: Output, files: Mapping[str, bytes] | None = None
) -> Result:
    if settings.out:
        return Result(publish(record, source if isinstance(source, Path) else Path("array"), settings, files))
    return Result({name: value for name, value in record.items() if name != "thumbnail"})


def fit(video: Source, model: str | None = None, **options: Any) -> Result:
    """Fit a file, a folder of frames, or an array shaped (frame, y, x).

    Nothing is written unless `out` is given, and an array is cached only if `cache_dir` is.
    """
    source = _source(video)
    settings = _settings(FitSettings, {"model": model} | _caching(source, options))
    with threadpool_limits(1), opened(source, settings) as pipeline:
        return _finished(fit_video(pipeline, settings), source, settings)


def fit_jointly(
    videos: Sequence[Source | tuple[Source, Mapping[str, Any]]], model: str | None = None, **options: Any
) -> Result:
    """Fit recordings of one sample together. A video may come paired with options of its own."""
    parts = []
    for video, own in (video if isinstance(video, tuple) else (video, {}) for video in videos):
        source = _source(video)
        parts.append((source, _settings(FitSettings, {"model": model} | _caching(source, options | dict(own)))))
    with threadpool_limits(1):
        return _finished(fit_videos(parts), *parts[0])


def compare(video: Source, **options: Any) -> Result:
    """Rank the models, as `fit` takes its arguments. The winner is under the key "best"."""
    source = _source(video)
    settings = _settings(CompareSettings, _caching(source, options))
    with threadpool_limits(1), opened(source, settings) as pipeline:
        return _finished(compare_models(pipeline, settings), source, settings)


def sample(video: Source, model: str | None = None, **options: Any) -> Result:
    """The posterior, as `fit` takes its arguments. With `out`, the chains are kept."""
    from aiuq_cli.analyses.sampling import sample_video

    source = _source(video)
    settings = _settings(SampleSettings, {"model": model} | _caching(source, options))
    with threadpool_limits(1), opened(source, settings) as pipeline:
        record, files = sample_video(pipeline, settings)
    return _finished(record, source, settings, files)


def calibrate(
    table: str | os.PathLike[str] | Mapping[str, Array], model: str | Callable[..., Any] | None = None, **options: Any
) -> Result:
    """Fit a formula or a function to a CSV file, or to columns by name."""
    from aiuq_cli.analyses.calibrating import calibrate_table

    source = Path(table) if isinstance(table, str | os.PathLike) else table
    settings = _settings(CalibrateSettings, {"model": model} | options)
    with threadpool_limits(1):
        record, files = calibrate_table(source, settings)
    return _finished(record, source, settings, files)


def decompose(data: Source, method: str | None = None, **options: Any) -> Result:
    """Latent factors of a video, or of a table or array with a row for each time. With `out`, the images are kept."""
    from aiuq_cli.analyses.decomposing import decompose_data

    source = _source(data)
    settings = _settings(DecomposeSettings, {"method": method} | _caching(source, options))
    with threadpool_limits(1):
        record, files = decompose_data(source, settings)
    return _finished(record, source, settings, files)


def simulate(model: str, parameters: Mapping[str, float], **options: Any) -> Simulated:
    """A video in memory. Parameters are in um and s, and a pixel and a frame are 1 um and 1 s unless given."""
    simulation = Simulation.of(_settings(Scene, {"model": model, "set": parameters} | options))
    with threadpool_limits(1):
        video = np.fromiter(simulation.frames(), (np.uint16, simulation.shape[1:]), simulation.shape[0])
    paths = simulation.paths.positions[:, 0] * simulation.scene.pixel_size
    return Simulated(video, simulation.truth.stated, np.stack([paths.real, paths.imag], axis=-1))


def load_result(path: str | os.PathLike[str]) -> Result:
    """A stored result, from result.json or from a folder that holds one."""
    return Result(store.load_result(Path(path)))
