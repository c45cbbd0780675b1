"""A result as a few lines for people."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from aiuq_cli.report.text import printable, rounded, table

type Record = dict[str, Any]
SHOWN_LAGS = 8
SHOWN_MODES = 10


def video_line(video: Record) -> str:
    pixel, interval, sources = video["pixel_size_um"], video["frame_interval_s"], video["sources"]
    height = f" × {video['pixel_height_um']:.4g}" if "pixel_height_um" in video else ""
    length = (
        f"pixel {pixel:.4g}{height} um ({sources['pixel_size']})" if pixel else "no pixel size, so lengths are in px"
    )
    time = (
        f"interval {interval:.4g} s ({sources['frame_interval']})"
        if interval
        else "no frame interval, so times are in frames"
    )
    return f"{video['frames']} frames of {video['width']} × {video['height']}; {length}; {time}"


def model_line(result: Record) -> str:
    model = f"{'Best model' if 'best' in result else 'Model'} {result['model']}" if "model" in result else ""
    return ", ".join(
        filter(None, (model, f"{'method' if model else 'Method'} {result['method']}" if "method" in result else ""))
    )


def parameter_rows(parameters: Record, level: float) -> list[list[str]]:
    rows = [["parameter", "estimate", f"{100 * level:g} % interval", "unit"]]
    for name, entry in parameters.items():
        estimate, lower, upper = rounded(entry)
        rows.append([name, estimate, f"{lower} to {upper}", entry["unit"]])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def msd_rows(result: Record) -> list[list[str]]:
    """A few lags from the supported range."""
    msd = result["msd"]
    first, last = (msd["lag"].index(lag) for lag in msd["supported"])
    places = sorted(
        {round((first + 1) * ((last + 1) / (first + 1)) ** (k / (SHOWN_LAGS - 1))) - 1 for k in range(SHOWN_LAGS)}
    )
    rows = [[f"lag ({msd['lag_unit']})", f"MSD ({msd['unit']})", f"{100 * result['level']:g} % interval", "exponent"]]
    for place in places:
        value, exponent = (
            rounded({end: curve[end][place] for end in ("estimate", "lower", "upper")})
            for curve in (msd, msd["exponent"])
        )
        rows.append([f"{msd['lag'][place]:.4g}", value[0], f"{value[1]} to {value[2]}", exponent[0]])
    return rows


def fit_facts(result: Record) -> Iterator[str]:
    if rings := result.get("rings"):
        yield "{used} rings, q from {q_range[0]:.3g} to {q_range[1]:.3g} {q_unit}.".format(**rings)
    if "limit" in (exposure := result.get("exposure") or {}):
        yield "The exposure is unknown, but the particles' round images put it under {limit:.2g} {unit}.".format(
            **exposure
        )
    elif exposure.get("fitted"):
        yield "The exposure is unknown, and the intervals allow for any; --exposure may narrow them."
    if "rank" in result:
        noise = f", and the noise has the variance {result['noise_variance']:.3g}" if "factors" in result else ""
        yield f"The rank is {result['rank']} ({'given' if result['settings']['rank'] else 'from the data'}){noise}."
    for name, noise in result.get("noise", {}).items():
        weighted = " times --sd" * bool(result["settings"]["sd"])
        yield (
            f"The noise of {name} has the standard deviation {_with_interval(noise)}{weighted}, from"
            f" {result['data']['rows']} rows."
        )
    if found := result.get("discrepancy"):
        ranges = " and ".join(f"{reach:.3g} in {name}" for name, reach in found["range"].items())
        yield f"The discrepancy has a root mean square of {found['rms'] or 0:.3g}, and the range {ranges}."
    if sampling := result.get("sampling"):
        effective, r_hat = min(sampling["effective_samples"].values()), max(sampling["r_hat"].values())
        yield (
            f"{sampling['chains']} chains hold {effective:.0f} effective samples or more; R-hat is {r_hat:.3f} at most."
        )
    if isotropy := result.get("isotropy"):
        yield (
            "The MSDs along the axes are in the ratio {ratio:.3g}; the test of isotropy gives p = {p_value:.2g}."
        ).format(**isotropy)
    if (classical := result.get("classical")) and classical["median_diffusivity"]["estimate"]:
        yield "The median of rate / q^2 over the rings with signal is {estimate:.3g} {unit}.".format(
            **classical["median_diffusivity"]
        )


def ranking_rows(result: Record) -> list[list[str]]:
    rows = [["model", "BIC", "AIC", "prediction error"]]
    rows += [
        [row["model"], f"{row['bic']:.1f}", f"{row['aic']:.1f}", f"{row['prediction_error']:.5f}"]
        for row in result["models"]
    ]
    return rows + [[name, "no fit", "", ""] for name in result["failed"]]


def member_rows(result: Record) -> list[list[str]]:
    """Each video's own estimates, and their standard deviation beyond chance."""
    spread = result["spread"]
    rows = [["video", *spread]]
    for number, video in enumerate(result["videos"], 1):
        name = PurePath(video["input"]["path"] or f"array {number}").name
        rows.append([name, *(rounded(video["parameters"][parameter])[0] for parameter in spread)])
    sizes = (format(entry["standard_deviation"], ".1%" if entry["relative"] else ".2g") for entry in spread.values())
    return [*rows, ["spread beyond chance", *sizes]]


def series_rows(result: Record) -> list[list[str]]:
    units = {name: entry["unit"] for point in result["points"] for name, entry in point["parameters"].items()}
    rows = [
        [
            f"time ({result['time_unit']})",
            *(name + f" ({unit})" * bool(unit) for name, unit in units.items()),
            "warnings",
        ]
    ]
    for point in result["points"]:
        cells = [_with_interval(entry) if (entry := point["parameters"].get(name)) else "" for name in units]
        rows.append(
            [
                f"{point['time']:.6g}",
                *cells,
                " ".join(warning["code"] for warning in point["warnings"]) or "failed" * bool(point["message"]),
            ]
        )
    return rows


def _with_interval(entry: Record) -> str:
    return "{} ({} to {})".format(*rounded(entry)) if entry["lower"] != entry["upper"] else f"{entry['estimate']:.6g}"


def mode_rows(modes: list[Record]) -> list[list[str]]:
    rows = [
        [
            "mode",
            f"frequency ({modes[0]['frequency']['unit']})",
            f"decay rate ({modes[0]['decay_rate']['unit']})",
            "share",
            "",
        ]
    ]
    for number, mode in enumerate(modes[:SHOWN_MODES], 1):
        rates = map(_with_interval, (mode["frequency"], mode["decay_rate"]))
        rows.append([str(number), *rates, f"{mode['share']:.1%}", "oscillates" * mode["oscillates"]])
    return rows


def factor_rows(result: Record) -> list[list[str]]:
    rows = [["factor", f"range ({result['time_unit']})", "variance", "share"]]
    for number, factor in enumerate(result["factors"][:SHOWN_MODES], 1):
        rows.append([str(number), f"{factor['range']:.3g}", f"{factor['variance']:.3g}", f"{factor['share']:.1%}"])
    return rows


def tables(result: Record) -> Iterator[list[list[str]]]:
    if "models" in result:
        yield ranking_rows(result)
    if "points" in result:
        yield series_rows(result)
    if result.get("parameters"):
        yield parameter_rows(result["parameters"], result["level"])
    if result.get("model") == "free" and "msd" in result:
        yield msd_rows(result)
    for target, found in result.get("sensitivity", {}).get("global", {}).items():
        indices = zip(result["covariance"]["names"], found["first"], found["total"], strict=True)
        yield [
            [f"Sobol indices of {target}", "alone", "total"],
            *([n, f"{max(a, 0):.3f}", f"{b:.3f}"] for n, a, b in indices),
        ]
    if "modes" in result:
        yield mode_rows(result["modes"])
    if "factors" in result:
        yield factor_rows(result)
    if result.get("spread"):
        yield member_rows(result)


def result_lines(result: Record) -> Iterator[str]:
    if source := result["input"]["path"] if isinstance(result["input"], dict) else None:
        yield printable(source)
    if "video" in result:
        yield video_line(result["video"])
    if line := model_line(result):
        yield printable(line)
    for rows in tables(result):
        yield from ("", *table(rows, right=[1]))
    yield ""
    yield from map(printable, fit_facts(result))
    yield from (printable("Warning ({code}): {message}".format(**warning)) for warning in result["warnings"])
    if reused := [name for name, state in result.get("stages", {}).items() if state == "reused"]:
        yield f"Reused from the cache: {', '.join(reused)}."
    if "folder" in result:
        yield f"Saved in {printable(result['folder'])}"
