"""`aiuq series`: fits against time, and the gel point."""

from collections.abc import Sequence
from contextlib import closing, suppress
from copy import replace
from functools import partial
from pathlib import Path
from statistics import NormalDist

import numpy as np

from aiuq_cli.analyses.fit import fit_video
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.memory import unthinned_bytes
from aiuq_cli.pipeline.record import Progress, stamped
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.fit import FitResult
from aiuq_cli.results.part import Record, plain
from aiuq_cli.results.series import SeriesResult
from aiuq_cli.settings.fields import FrameRange
from aiuq_cli.settings.many import Series, SeriesSettings
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.settings.units import TIMES_S
from aiuq_cli.support.errors import AiuqError, FitError, InputError, UsageError
from aiuq_cli.support.files import absolute
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import available_cores, shared_out
from aiuq_cli.support.notices import Notice
from aiuq_cli.support.process import is_our_process
from aiuq_cli.support.workers import in_workers
from aiuq_cli.video.video import open_video

GEL_MODELS = {"logistic": "ou", "superposition": "free"}
SUPERPOSED_LAGS = 12
UNKNOWN_WIDTH = 10.0  # of log MSD at a lag whose band is open, so that it has no weight
KEPT = ("parameters", "msd", "moduli", "warnings", "input")  # of each point's fit
POINTS_PER_WORKER = 4  # small ones take about as long as a worker takes to start

type Fits = dict[str, FitResult | str]  # each model's result, or why there is none


class Point(Frozen):
    time: float
    source: Path | Array
    settings: FitSettings


class Timeline(Frozen):
    points: Sequence[Point]
    unit: str  # of their times
    given_unit: str = ""  # in which the user wrote them, if that was not seconds


def windows(source: Path | Array, settings: SeriesSettings) -> Timeline:
    """Windows that do not overlap, so that their errors are independent."""
    with open_video(source, settings) as video:
        if video.obstacle:
            raise video.obstacle
        frames, interval, length = video.frames, video.calibration.interval_s, settings.window or len(video.frames)
        elapsed = video.calibration.elapsed if video.calibration.elapsed is not None else np.arange(len(frames))
    if len(frames) < 2 * length:
        raise UsageError(f"The video's {len(frames)} frames hold fewer than two windows of {length}.")
    points = []
    for start in range(0, len(frames) - length + 1, length):
        part = frames[start : start + length]
        middle = frames.start / frames.step + elapsed[start : start + length].mean()
        own = settings.model_copy(update={"frames": FrameRange(part.start, part[-1] + 1, part.step)})
        points.append(Point(middle * (interval or 1), source, own))
    return Timeline(points, "s" if interval else "frame")


def _fit(point: Point, models: Sequence[str]) -> Fits:
    """The first model is the user's, and the others serve the gel point."""
    found: Fits = {}
    try:
        with opened(point.source, point.settings) as pipeline:
            for model in models:
                plainer = {"model": model, "method": "aiuq", "anisotropy": "none", "msd": None, "isf": None}
                settings = point.settings if model == models[0] else point.settings.model_copy(update=plainer)
                try:
                    found[model] = fit_video(pipeline, settings)
                except FitError as error:
                    found[model] = str(error)
    except InputError as error:
        return dict.fromkeys(models, str(error))
    return found


def _fit_in_worker(numbered: tuple[int, Point], models: Sequence[str]) -> Fits | Exception:
    try:
        return _fit(numbered[1], models)
    except Exception as error:
        return error


def _workers(points: Sequence[Point], settings: SeriesSettings) -> tuple[int, dict[str, float]]:
    """Each has the memory to give what one process would. In a user's Python, each would rerun the script."""
    if (most := len(points) // POINTS_PER_WORKER) < 2 or not is_our_process():
        return 1, {}
    needed, threads = 1.0, (settings.threads or available_cores()) // 2
    for point in points[:1] if settings.window else points:
        with suppress(InputError), open_video(point.source, point.settings) as video:
            needed = max(needed, unthinned_bytes(video, threads))
    return shared_out(most, settings.threads, settings.memory, needed)


def _fit_all(points: Sequence[Point], models: list[str], settings: SeriesSettings, progress: Progress) -> list[Fits]:
    workers, share = _workers(points, settings)
    fits: dict[int, Fits] = {}
    progress("series", 0)
    if workers == 1:
        for number, point in enumerate(points):
            fits[number] = _fit(point, models)
            progress("series", len(fits) / len(points))
        return list(fits.values())
    shared = [replace(point, settings=point.settings.model_copy(update=share)) for point in points]
    with closing(in_workers(partial(_fit_in_worker, models=models), list(enumerate(shared)), workers)) as done:
        for (number, _), found in done:
            if not isinstance(found, dict):
                raise found or AiuqError("A worker died, perhaps for lack of memory. Lower --memory or --threads.")
            fits[number] = found
            progress("series", len(fits) / len(points))
    return [fits[number] for number in range(len(points))]


def _curve(fit: FitResult) -> tuple[Array, Array, Array]:
    """log lag, log MSD and its error: that of a normal distribution whose interval is as wide as the fit's."""
    lag, estimate, lower, upper = np.log([fit.msd.lag, *fit.msd.band])
    first, last = np.log(fit.msd.supported)
    kept = np.unique(np.searchsorted(lag, np.linspace(first, last, SUPERPOSED_LAGS) - 1e-9))
    width = np.nan_to_num((upper - lower)[kept], nan=UNKNOWN_WIDTH)
    return lag[kept], estimate[kept], width / (2 * NormalDist().inv_cdf((1 + fit.level) / 2))


def _around(value: float, half_width: float, unit: str = "") -> Estimate:
    return Estimate.of((value, value - half_width, value + half_width), unit)


def _gel_point(
    method: str, fits: Sequence[tuple[float, FitResult]], level: float, unit: str
) -> tuple[dict[str, Estimate], Record]:
    """The parameters of the gel point, and the curves behind it."""
    from aiuq_cli.material import gelation

    if method == "logistic":  # a fluid's trap has no end, and its rho is 1
        rhos = [(time, fit.parameters["rho"]) for time, fit in fits]
        known = [(time, bool(rho.lower) if rho.estimate is None else rho.estimate) for time, rho in rhos if any(rho)]
        times, values = np.array(known, float).reshape(-1, 2).T
        found = gelation.logistic_gel_point(times, values, level)
    else:
        fits = [(time, fit) for time, fit in fits if len(_curve(fit)[0]) > 1]
        curves = [_curve(fit) for _, fit in fits]
        found = gelation.superposition_gel_point(np.array([time for time, _ in fits]), curves, level)
        found.details["curves"] = [{"lag": np.exp(lag), "msd": np.exp(msd)} for lag, msd, _ in curves]
    when = _around(found.time, found.half_width, unit)
    exponent = {"critical_exponent": _around(*found.exponent)} if found.exponent else {}
    return {f"gel_time_{method}": when} | exponent, when._asdict() | found.details


def _row(point: Point, fit: FitResult | str) -> Record:
    path = str(absolute(point.source)) if isinstance(point.source, Path) else None
    row = {"time": point.time, "path": path, "settings": point.settings.record(*RECORDED)}
    if isinstance(fit, str):
        return row | {"status": "failed", "message": fit, "parameters": {}, "warnings": []}
    return row | {"status": "ok", "message": ""} | {key: fit[key] for key in KEPT if key in fit}


def run(timeline: Timeline, settings: SeriesSettings, progress: Progress) -> SeriesResult:
    methods = [method for method in GEL_MODELS if settings.gel in (method, "both")]
    models = list(dict.fromkeys([settings.model, *(GEL_MODELS[method] for method in methods)]))
    points = sorted(timeline.points, key=lambda point: point.time)
    fits = _fit_all(points, models, settings, progress)

    def succeeded(model: str) -> list[tuple[float, FitResult]]:
        pairs = zip(points, fits, strict=True)
        return [(point.time, fit) for point, by_model in pairs if not isinstance(fit := by_model[model], str)]

    if not (fitted := succeeded(settings.model)):
        raise FitError(f"No point of the series could be fitted. {fits[0][settings.model]}")
    if len({(fit.msd.unit, fit.msd.lag_unit) for _, fit in fitted}) > 1:
        raise UsageError("Some of these videos have a calibration and some do not. Give each its own.")
    parameters, gel, warnings = dict[str, Estimate](), dict[str, Record](), list[Notice]()
    if failed := len(points) - len(fitted):
        message = f"{failed} of the {len(points)} points could not be fitted; series.csv says why."
        warnings.append(Notice("points_failed", message))
    for method in methods:
        try:
            found, gel[method] = _gel_point(method, succeeded(GEL_MODELS[method]), settings.level, timeline.unit)
            parameters |= found
        except FitError as error:
            warnings.append(Notice("no_gel_point", f"--gel {method} found no gel point. {error}"))
    rows = [_row(point, by_model[settings.model]) for point, by_model in zip(points, fits, strict=True)]
    body = {
        "model": settings.model,
        "level": settings.level,
        "parameters": parameters,
        "time_unit": timeline.unit,
        "given_time_unit": timeline.given_unit,
        "points": rows,
        "gel": gel,
        "warnings": warnings,
    }
    inputs = [row.get("input", {"path": row["path"]}) for row in rows]
    unit = timeline.given_unit or "s"
    recorded = settings.record(*RECORDED, Series) | {"sheet": None}
    if not settings.window:
        recorded["times"] = [f"{point.time / TIMES_S[unit]:.15g}{unit}" for point in points]
    return SeriesResult.of(
        stamped("series", plain(body), [max(inputs, key=len)] if settings.window else inputs, recorded)
    )
