"""The figures of a result. Each is drawn from the stored result alone, so a plain fit never pays for them."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.store import THUMBNAIL
from aiuq_cli.report.drawing import BLUE, GREY, ORANGE, Drawn, band, error_bars, label, log_axes, new_figure, numbers
from aiuq_cli.report.inference import calibration, chains
from aiuq_cli.report.latent import decomposition
from aiuq_cli.scattering.baselines.classical import Structure, fit_each_ring

type Record = dict[str, Any]
ISF_CURVES = 5


def frame(result: Record) -> Iterator[Drawn]:
    if not (path := Path(result["folder"], THUMBNAIL)).is_file():
        return
    packed = json.loads(path.read_bytes())
    pixels = np.frombuffer(zlib.decompress(base64.b64decode(packed["zlib"])), np.uint8).reshape(packed["shape"])
    grey, used = pixels[..., :1] / 255, pixels[..., 1:] > 0
    figure, (axes,) = new_figure()
    axes.imshow(np.where(used, grey, grey * 0.4 + np.array([0.45, 0.2, 0.1])))
    axes.set_axis_off()
    yield Drawn(
        "frame",
        "The first frame" + (", all of which is used." if used.all() else ". The tinted part is left out."),
        figure,
    )


def _msd_axes(axes: Axes, msd: Record) -> None:
    log_axes(axes, label("lag", msd["lag_unit"]), label("MSD", msd["unit"]))


def msd(result: Record) -> Iterator[Drawn]:
    if "msd" not in result:
        return
    figure, (axes,) = new_figure()
    names = [name for name in result if name.startswith("msd")]
    for name, colour in zip(names, (BLUE, ORANGE, "tab:green"), strict=False):
        band(axes, result[name]["lag"], result[name], colour, name[4:] or "in the plane" * (len(names) > 1))
    lags, (first, last) = result["msd"]["lag"], result["msd"]["supported"]
    for start, stop in ((lags[0], first), (last, lags[-1])):
        if start < stop:
            axes.axvspan(start, stop, color=GREY, alpha=0.25, linewidth=0)
    _msd_axes(axes, result["msd"])
    if len(names) > 1:
        axes.legend()
    shaded = " The data say little at the shaded lags." * ((first, last) != (lags[0], lags[-1]))
    yield Drawn("msd", f"The mean squared displacement, with its {100 * result['level']:g} % band.{shaded}", figure)


class _Rings(NamedTuple):
    q: Array
    all_q: Array
    used: slice
    lag: Array
    measured: Array
    modelled: Array

    @classmethod
    def of(cls, rings: Record) -> _Rings:
        q, all_q, lag, measured, modelled = (
            numbers(rings[key]) for key in ("q", "all_q", "lag", "measured", "modelled")
        )
        return cls(q, all_q, slice(rings["first"], rings["first"] + len(q)), lag, measured, modelled)

    def classical_rates(self, q: Array, values: Array) -> Array:
        """One exponential for each ring, by least squares."""
        frames = (self.lag / self.lag[0]).round()
        structure = Structure(
            q / q.max(), np.ones(len(q)), np.r_[frames, 2 * frames[-1]], np.c_[values, values[:, -1]], values[:, -1] / 2
        )
        fits = fit_each_ring(structure, slice(None), MODELS["bm"], optimised=True)
        return fits.rates(structure.q, frames[-1]) / self.lag[0]


def _isf(result: Record, rings: _Rings) -> Drawn:
    amplitude, noise = (numbers(result["rings"][key])[:, None] for key in ("amplitude", "noise"))
    measured, modelled = (1 - (values - noise) / amplitude for values in (rings.measured[rings.used], rings.modelled))
    clear = np.flatnonzero((amplitude > 2 * noise)[:, 0] & (modelled[:, 0] > 0.1))
    clear = clear if len(clear) else np.arange(len(rings.q))
    figure, (top, bottom) = new_figure(2, heights=(3, 1))
    for number, ring in enumerate(np.unique(clear[np.linspace(0, len(clear) - 1, ISF_CURVES).round().astype(int)])):
        colour = colormaps["viridis"](0.85 * number / (ISF_CURVES - 1))
        top.plot(rings.lag, measured[ring], "o", color=colour, label=f"{rings.q[ring]:.2g}")
        top.plot(rings.lag, modelled[ring], color=colour)
        bottom.plot(rings.lag, measured[ring] - modelled[ring], "o-", color=colour, linewidth=0.7)
    top.legend(title=label("q", result["rings"]["q_unit"]), loc="center left", bbox_to_anchor=(1, 0.5))
    top.set_ylabel("f(q, t)")
    bottom.axhline(0, color=GREY, zorder=0)
    log_axes(bottom, label("lag", result["msd"]["lag_unit"]), "residual", y=False)
    return Drawn(
        "isf", "The intermediate scattering function: measured on a sample of modes (dots), and fitted (lines).", figure
    )


def _amplitudes(q: Array, table: Record) -> Drawn:
    figure, (axes,) = new_figure()
    for key, name, colour in (("amplitude", "A, the signal", BLUE), ("noise", "B, the noise", ORANGE)):
        values = numbers(table[key])
        axes.plot(
            q,
            np.where(values > 1e-7 * np.nanmax(numbers(table["amplitude"])), values, np.nan),
            "o-",
            color=colour,
            label=name,
        )
    log_axes(axes, label("q", table["q_unit"]), "power (counts²)")
    axes.legend()
    return Drawn("amplitude", "The power of the signal and of the noise in each ring.", figure)


def scattering(result: Record) -> Iterator[Drawn]:
    if "measured" not in result.get("rings", ()):
        return
    table, rings = result["rings"], _Rings.of(result["rings"])
    yield _isf(result, rings)
    figure, (top, bottom) = new_figure(2, heights=(3, 1))
    top.plot(rings.all_q, rings.classical_rates(rings.all_q, rings.measured), "o", color=ORANGE, label="classical DDM")
    top.plot(
        rings.all_q[rings.used],
        rings.classical_rates(rings.all_q[rings.used], rings.modelled),
        color=BLUE,
        label="this fit",
    )
    ratio, error = numbers(table["rate_ratio"]), 2 * numbers(table["rate_ratio_error"]).clip(max=5)
    error_bars(
        bottom,
        rings.all_q[rings.used],
        {"estimate": ratio, "lower": ratio / np.exp(error), "upper": ratio * np.exp(error)},
        BLUE,
    )
    for axes in (top, bottom):
        axes.axvspan(*table["q_range"], color=BLUE, alpha=0.07, linewidth=0)
    bottom.axhline(1, color=GREY, zorder=0)
    bottom.set_ylim(0.5, 1.5)
    log_axes(top, "", label("rate", "1/" + result["msd"]["lag_unit"]))
    log_axes(bottom, label("q", table["q_unit"]), "ring / fit", y=False)
    top.legend()
    caption = (
        "The classical cross-check: one exponential fitted to each ring of the data, and of the fit."
        " Below, each ring's own rate by likelihood. The shaded rings are used."
    )
    yield Drawn("rate", caption, figure)
    yield _amplitudes(rings.q, table)


def classical(result: Record) -> Iterator[Drawn]:
    if table := result.get("classical"):
        figure, (axes,) = new_figure()
        axes.plot(table["q"], numbers(table["diffusivity"]), "o", color=BLUE)
        log_axes(axes, label("q", table["q_unit"]), label("rate / q²", table["median_diffusivity"]["unit"]))
        yield Drawn("rate", "One exponential for each ring. For simple diffusion, rate / q² is D at every q.", figure)
        yield _amplitudes(numbers(table["q"]), table)


def moduli(result: Record) -> Iterator[Drawn]:
    if found := result.get("moduli"):
        figure, (axes,) = new_figure()
        for key, name, colour in (("storage", "G′, storage", ORANGE), ("loss", "G″, loss", BLUE)):
            band(axes, found["omega"], found[key], colour, name)
        size = np.hypot(numbers(found["storage"]["estimate"]), numbers(found["loss"]["estimate"]))
        log_axes(axes, label("ω", found["omega_unit"]), label("modulus", found["unit"]))
        axes.set_ylim(np.nanmin(size) / 100, np.nanmax(size) * 3)
        axes.legend()
        yield Drawn("moduli", "The moduli, by the generalised Stokes–Einstein relation at ω = 1/t.", figure)


def _curves(axes: Axes, curves: list[tuple[str, Record]], colours: Callable[[int], Any] = "C{}".format) -> None:
    for number, (name, curve) in enumerate(curves):
        axes.plot(curve["lag"], numbers(curve["estimate"]), color=colours(number), label=name)
    _msd_axes(axes, curves[0][1])


def comparison(result: Record) -> Iterator[Drawn]:
    if rows := result.get("models"):
        figure, (axes,) = new_figure()
        axes.bar_label(
            axes.barh([row["model"] for row in rows][::-1], [row["bic"] for row in rows][::-1], color=BLUE), fmt=" %.1f"
        )
        axes.set(xscale="symlog", xlabel="BIC above the best", xlim=(0, 5 * max(rows[-1]["bic"], 2)))
        axes.xaxis.set_major_formatter("{x:g}")
        yield Drawn("ranking", "The ranking. A gap of more than 6 is strong evidence.", figure)
    members = [(row["model"], row["msd"]) for row in rows or () if "msd" in row]
    members += [(Path(video["input"]["path"] or "array").name, video["msd"]) for video in result.get("videos", ())]
    if members:
        figure, (axes,) = new_figure()
        _curves(axes, members)
        axes.legend()
        yield Drawn("members", f"The MSD of each {'model' if rows else 'video alone'}.", figure)


def _gel_marks(axes: Axes, result: Record) -> None:
    for found, colour in zip(result["gel"].values(), (ORANGE, "tab:green"), strict=False):
        axes.axvline(found["estimate"], color=colour)
        axes.axvspan(found["lower"], found["upper"], color=colour, alpha=0.2, linewidth=0)
    axes.set_xlabel(label("time", result["time_unit"]))


def _gathered(rows: list[Record], name: str) -> tuple[list[Record], Record]:
    rows = [row for row in rows if name in row.get("parameters", ())]
    return rows, {key: [row["parameters"][name][key] for row in rows] for key in ("estimate", "lower", "upper", "unit")}


def _wants_log(entry: Record) -> bool:
    values = numbers(entry["estimate"])
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() > 0 and values.max() > 20 * values.min())


def series(result: Record) -> Iterator[Drawn]:
    points = [point for point in result.get("points", ()) if point["status"] == "ok"]
    for name in dict.fromkeys(name for point in points for name in point["parameters"]):
        figure, (axes,) = new_figure()
        rows, entry = _gathered(points, name)
        error_bars(axes, [row["time"] for row in rows], entry, BLUE)
        log_axes(axes, "", label(name, entry["unit"][0]), x=False, y=_wants_log(entry))
        _gel_marks(axes, result)
        yield Drawn(name, f"{name} against time.", figure)
    if points:
        figure, (axes,) = new_figure()
        _curves(
            axes,
            [("", point["msd"]) for point in points],
            lambda number: colormaps["viridis"](0.9 * number / len(points)),
        )
        yield Drawn("msd", "The MSD at each time, from dark (early) to light (late).", figure)
    if found := result.get("gel", {}).get("logistic"):
        figure, (axes,) = new_figure()
        axes.plot(found["times"], found["rho"], "o", found["curve"]["time"], found["curve"]["rho"], color=BLUE)
        axes.set_ylabel("rho")
        _gel_marks(axes, result)
        yield Drawn("logistic", "A generalised logistic curve through rho. It is steepest at the gel point.", figure)
    if found := result.get("gel", {}).get("superposition"):
        figure, (axes,) = new_figure()
        for time, curve, a, b in zip(
            found["times"], found["curves"], found["lag_shift"], found["msd_shift"], strict=True
        ):
            axes.plot(
                a * numbers(curve["lag"]),
                b * numbers(curve["msd"]),
                ".-",
                color=BLUE if time < found["estimate"] else ORANGE,
                linewidth=0.6,
            )
        log_axes(axes, "shifted lag", "shifted MSD")
        yield Drawn(
            "superposition",
            "The MSD curves, shifted onto one master curve before the gel point (blue) and one after it.",
            figure,
        )


def batch(result: Record) -> Iterator[Drawn]:
    """One figure for each parameter and unit, with the videos in the order of the table."""
    numbered = [row | {"number": number} for number, row in enumerate(result.get("rows", ()), 1)]
    kinds = dict.fromkeys(
        (row["model"], name, entry["unit"]) for row in numbered for name, entry in row.get("parameters", {}).items()
    )
    for model, name, unit in list(kinds)[:24]:
        rows, entry = _gathered(
            [
                row
                for row in numbered
                if row["model"] == model and row.get("parameters", {}).get(name, {}).get("unit") == unit
            ],
            name,
        )
        figure, (axes,) = new_figure()
        error_bars(axes, [row["number"] for row in rows], entry, BLUE)
        log_axes(axes, "row of the table", label(name, unit), x=False, y=_wants_log(entry))
        if len(rows) <= 16:
            axes.set_xticks(
                [row["number"] for row in rows], [row["video"][-20:] for row in rows], rotation=60, ha="right"
            )
            axes.set_xlabel("")
        yield Drawn(f"{model}_{name}", f"{name} by the model {model}.", figure)


DRAWERS = (frame, msd, scattering, classical, moduli, comparison, series, batch, decomposition, calibration, chains)
