"""`aiuq series`: fits against time, and the gel point."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aiuq_cli.analyses.fitting import fit_video
from aiuq_cli.analyses.summary import plain
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.pipeline.record import Progress, Record, stamped
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.pipeline.store import ENDS
from aiuq_cli.settings.fields import FrameRange
from aiuq_cli.settings.many import Series, SeriesSettings
from aiuq_cli.settings.schema import RECORDED, FitSettings
from aiuq_cli.support.errors import FitError, InputError, UsageError
from aiuq_cli.support.files import absolute, csv_bytes
from aiuq_cli.video.video import open_video

GEL_MODELS = {"logistic": "ou", "superposition": "free"}


@dataclass(frozen=True)
class Point:
    time: float
    source: Path | Array
    settings: FitSettings


def windows(source: Path | Array, settings: SeriesSettings) -> tuple[list[Point], str]:
    """Windows that do not overlap, so that their errors are independent, and the unit of their times."""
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
    return points, "s" if interval else "frame"


def _fit(point: Point, models: Sequence[str]) -> dict[str, Record | str]:
    """Each model's result, or why there is none."""
    found: dict[str, Record | str] = {}
    try:
        with opened(point.source, point.settings) as pipeline:
            for model in models:
                plainer = {"model": model, "method": "aiuq", "anisotropy": "none", "msd": None, "isf": None}
                try:
                    found[model] = fit_video(
                        pipeline, point.settings if model == models[0] else point.settings.model_copy(update=plainer)
                    )
                except FitError as error:
                    found[model] = str(error)
    except InputError as error:
        return dict.fromkeys(models, str(error))
    return found


def _curve(result: Record) -> tuple[Array, Array, Array]:
    msd = result["msd"]
    lag, estimate, lower, upper = np.log(np.array([msd[key] for key in ("lag", *ENDS)], float))
    first, last = np.log(msd["supported"])
    kept = np.unique(np.searchsorted(lag, np.linspace(first, last, 12) - 1e-9))
    return (
        lag[kept],
        estimate[kept],
        np.nan_to_num((upper - lower)[kept], nan=10) / (2 * t_critical(result["level"], 31)),
    )


def _gel_point(method: str, fits: Sequence[tuple[float, Record]], level: float, unit: str) -> Record:
    from aiuq_cli.material import gelation

    if method == "logistic":  # a fluid's trap has no end, and its rho is 1
        rhos = [(time, fit["parameters"]["rho"]) for time, fit in fits]
        known = [
            (time, rho["estimate"] if rho["estimate"] is not None else float(bool(rho["lower"])))
            for time, rho in rhos
            if any(rho[end] for end in ENDS)
        ]
        times, rho = np.array(known).reshape(-1, 2).T
        found = gelation.logistic_gel_point(times, rho, level)
    else:
        fits = [(time, fit) for time, fit in fits if len(_curve(fit)[0]) > 1]
        curves = [_curve(fit) for _, fit in fits]
        found = gelation.superposition_gel_point(np.array([time for time, _ in fits]), curves, level)
        found.details["curves"] = [{"lag": np.exp(lag), "msd": np.exp(msd)} for lag, msd, _ in curves]
    return {
        "estimate": found.time,
        "lower": found.time - found.half_width,
        "upper": found.time + found.half_width,
        "unit": unit,
        **found.details,
    }


def run_series(points: Sequence[Point], unit: str, settings: SeriesSettings, progress: Progress) -> Record:
    methods = [method for method in GEL_MODELS if settings.gel in (method, "both")]
    models = list(dict.fromkeys([settings.model, *(GEL_MODELS[method] for method in methods)]))
    points, fits, rows = sorted(points, key=lambda point: point.time), list[dict[str, Record | str]](), list[Record]()
    for point in points:
        progress("series", len(fits) / len(points))
        fits.append(_fit(point, models))
        own, path = fits[-1][settings.model], str(absolute(point.source)) if isinstance(point.source, Path) else None
        row: Record = {"time": point.time, "path": path, "settings": point.settings.record(*RECORDED)}
        if isinstance(own, str):
            rows.append(row | {"status": "failed", "message": own, "parameters": {}, "warnings": []})
        else:
            rows.append(
                row
                | {"status": "ok", "message": ""}
                | {key: own[key] for key in ("parameters", "msd", "warnings", "input")}
            )
    fitted = [row for row in rows if row["status"] == "ok"]
    if not fitted:
        raise FitError(f"No point of the series could be fitted. {rows[0]['message']}")
    if len({(row["msd"]["unit"], row["msd"]["lag_unit"]) for row in fitted}) > 1:
        raise UsageError("Some of these videos have a calibration and some do not. Give each its own.")
    gel, warnings = {}, []
    if failed := len(rows) - len(fitted):
        warnings.append(
            {
                "code": "points_failed",
                "message": f"{failed} of the {len(rows)} points could not be fitted; series.csv says why.",
            }
        )
    for method in methods:
        usable = [
            (point.time, fit)
            for point, by_model in zip(points, fits, strict=True)
            if isinstance(fit := by_model[GEL_MODELS[method]], dict)
        ]
        try:
            gel[method] = _gel_point(method, usable, settings.level, unit)
        except FitError as error:
            warnings.append({"code": "no_gel_point", "message": f"By {method}: {error}"})
    parameters = {f"gel_time_{method}": {key: found[key] for key in (*ENDS, "unit")} for method, found in gel.items()}
    body = {
        "model": settings.model,
        "level": settings.level,
        "parameters": parameters,
        "time_unit": unit,
        "points": rows,
        "gel": gel,
        "warnings": warnings,
    }
    inputs = list({row["path"]: row.get("input", {"path": row["path"]}) for row in rows}.values())
    record = settings.record(*RECORDED, Series) | {
        "sheet": None,
        "times": None if settings.window else [f"{point.time:.12g}s" for point in points],
    }
    return stamped(
        "series",
        plain(body),
        inputs if settings.window else [row.get("input", {"path": row["path"]}) for row in rows],
        record,
    )


def series_csv(result: Record) -> bytes:
    units = {name: entry["unit"] for row in result["points"] for name, entry in row["parameters"].items()}
    header = [
        f"time_{result['time_unit']}",
        "status",
        *(name + end for name in units for end in ("", "_lower", "_upper", "_unit")),
    ]
    rows = (
        [
            row["time"],
            row["status"],
            *(row["parameters"].get(name, {}).get(key) for name in units for key in (*ENDS, "unit")),
            " ".join(warning["code"] for warning in row["warnings"]),
            row["message"],
            row["path"],
            row["settings"]["frames"],
        ]
        for row in result["points"]
    )
    return csv_bytes([*header, "warnings", "message", "path", "frames"], rows)
