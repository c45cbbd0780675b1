"""A result as a few lines for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from aiuq_cli.report.text import printable, rounded, table

Record = dict[str, Any]
SHOWN_LAGS = 8


def video_line(video: Record) -> str:
    pixel, interval, sources = video["pixel_size_um"], video["frame_interval_s"], video["sources"]
    height = f" × {video['pixel_height_um']:.4g}" if "pixel_height_um" in video else ""
    length = f"pixel {pixel:.4g}{height} um ({sources['pixel_size']})" if pixel else "no pixel size, so lengths are in px"
    time = f"interval {interval:.4g} s ({sources['frame_interval']})" if interval else "no frame interval, so times are in frames"
    return f"{video['frames']} frames of {video['width']} × {video['height']}; {length}; {time}"


def parameter_rows(parameters: Record, level: float) -> list[list[str]]:
    rows = [["parameter", "estimate", f"{100 * level:g} % interval", "unit"]]
    for name, entry in parameters.items():
        estimate, lower, upper = rounded(entry)
        rows.append([name, estimate, f"{lower} to {upper}", entry["unit"]])
    return rows


def msd_rows(result: Record) -> list[list[str]]:
    """A few lags from the supported range."""
    msd = result["msd"]
    first, last = (msd["lag"].index(lag) for lag in msd["supported"])
    places = sorted({round((first + 1) * ((last + 1) / (first + 1)) ** (k / (SHOWN_LAGS - 1))) - 1 for k in range(SHOWN_LAGS)})
    rows = [[f"lag ({msd['lag_unit']})", f"MSD ({msd['unit']})", f"{100 * result['level']:g} % interval", "exponent"]]
    for place in places:
        value, exponent = (rounded({end: curve[end][place] for end in ("estimate", "lower", "upper")}) for curve in (msd, msd["exponent"]))
        rows.append([f"{msd['lag'][place]:.4g}", value[0], f"{value[1]} to {value[2]}", exponent[0]])
    return rows


def fit_facts(result: Record) -> Iterator[str]:
    if rings := result.get("rings"):
        yield "{used} rings, q from {q_range[0]:.3g} to {q_range[1]:.3g} {q_unit}.".format(**rings)
    if (exposure := result.get("exposure")) and exposure["fitted"]:
        yield "The exposure is unknown, and the intervals allow for any; --exposure may narrow them."
    if isotropy := result.get("isotropy"):
        yield "The MSDs along the axes are in the ratio {ratio:.3g}; the test of isotropy gives p = {p_value:.2g}.".format(**isotropy)
    yield from result.get("remarks", ())


def result_lines(result: Record, own: list[str] | None = None) -> Iterator[str]:
    """`own` are the lines that are particular to the command."""
    if source := result["input"]["path"] if isinstance(result["input"], dict) else None:
        yield printable(source)
    if "video" in result:
        yield video_line(result["video"])
    if "model" in result:
        yield printable(f"Model {result['model']}" + f", method {result.get('method')}" * ("method" in result))
    if result.get("parameters"):
        yield from ("", *table(parameter_rows(result["parameters"], result["level"]), right=[1]))
    if result.get("model") == "free":
        yield from ("", *table(msd_rows(result), right=[0, 1]))
    if own:
        yield from ("", *own)
    yield ""
    yield from map(printable, fit_facts(result))
    yield from (printable("Warning ({code}): {message}".format(**warning)) for warning in result["warnings"])
    if reused := [name for name, state in result.get("stages", {}).items() if state == "reused"]:
        yield f"Reused from the cache: {', '.join(reused)}."
    if "folder" in result:
        yield f"Saved in {printable(result['folder'])}"
