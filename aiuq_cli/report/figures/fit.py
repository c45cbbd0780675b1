"""The figures of `aiuq fit`. Each fitted curve has the data under it."""

import base64
import json
import zlib
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, GREEN, GREY, ORANGE, Chart, label
from aiuq_cli.report.figures.curves import label_msd, moduli_chart, msds_chart, power_chart
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.fit import Distribution, FitResult, RingCurves
from aiuq_cli.results.result import THUMBNAIL

ISF_CURVES = 5
COLLAPSED_CURVES = 16
QUARTILE_RINGS = 3  # the fewest that give a median and quartiles
DECAYING = (0.15, 0.97)  # outside this range of f, an error in A or B swamps log f


def _clear_rings(rings: RingCurves, count: int | None = None) -> Array:
    """The places of the rings, or of `count` of them, whose signal stands well above the noise and outlasts a frame."""
    clear = np.flatnonzero((rings.amplitude > 2 * rings.noise) & (rings.modelled_isf[:, 0] > DECAYING[0]))
    clear = clear if len(clear) else np.arange(len(rings.q))
    return np.unique(clear[np.linspace(0, len(clear) - 1, count or len(clear)).round().astype(int)])


def _measured_msd(result: FitResult, rings: RingCurves) -> Band:
    """The median and quartiles, over rings, of the MSD from the measured f, which is −4 log f / q².

    It is taken as the fitted MSD times log f (measured) / log f (fitted), so that both have the same corrections.
    """
    clear = _clear_rings(rings)
    measured, modelled = rings.measured_isf[clear], rings.modelled_isf[clear]
    usable = (modelled > DECAYING[0]) & (modelled < DECAYING[1])
    quartiles = np.full((3, len(rings.lag)), np.nan)
    for place in np.flatnonzero(usable.sum(axis=0) >= QUARTILE_RINGS):
        logs = [np.log(isf[usable[:, place], place].clip(1e-3)) for isf in (measured, modelled)]
        quartiles[:, place] = np.quantile(logs[0] / logs[1], [0.5, 0.25, 0.75])
    fitted = np.exp(np.interp(np.log(rings.lag), np.log(result.msd.lag), np.log(result.msd.estimate)))
    return Band(*quartiles * fitted)


def _msd(result: FitResult, rings: RingCurves | None) -> Chart:
    msd, chart = result.msd, Chart("msd", f"The mean squared displacement, with its {100 * result.level:g} % band.")
    chart.panel.line(msd.lag, msd.band, "fit")
    for (axis, curve), colour in zip(result.axis_msds.items(), (ORANGE, GREEN), strict=False):
        chart.panel.line(curve.lag, curve.band, f"along {axis}", colour)
    if rings:
        chart.panel.points(rings.lag, _measured_msd(result, rings), "measured", "black", markerfacecolor="white")
        chart.caption += " Circles are the median over q of the MSD from the measured ISF, with the quartiles."
    unsupported = [span for span in zip(msd.lag[[0, -1]], msd.supported, strict=True) if span[0] != span[1]]
    for span in unsupported:
        chart.panel.axes.axvspan(*span, color=GREY, alpha=0.25, linewidth=0)
    chart.caption += " The data say little at the shaded lags." * bool(unsupported)
    label_msd(chart.panel, msd)
    chart.panel.legend()
    return chart


def _isf(result: FitResult, rings: RingCurves) -> Chart:
    caption = "The intermediate scattering function (ISF) at a few q: measured (dots) and fitted (lines)."
    chart = Chart("isf", caption, rows=2, height_ratios=(3, 1))
    (top, bottom), shown = chart.panels, _clear_rings(rings, ISF_CURVES)
    for ring, colour in zip(shown, chart.colour_bar(rings.q[shown], label("q", rings.q_unit)), strict=True):
        measured, modelled, name = rings.measured_isf[ring], rings.modelled_isf[ring], f"q = {rings.q[ring]:.4g}"
        top.points(rings.lag, measured, f"measured, {name}", colour)
        top.line(rings.lag, modelled, f"fit, {name}", colour)
        bottom.points(rings.lag, measured - modelled, name, colour, fmt="o-", linewidth=0.7)
    bottom.level(0)
    top.label(label("lag", result.msd.lag_unit), "f(q, t)")
    bottom.label(label("lag", result.msd.lag_unit), "residual", log_x=True)
    return chart


def _collapse(result: FitResult, rings: RingCurves) -> Chart:
    caption = "The ISF against q²t: measured (dots) and fitted (lines). For diffusion, every q falls on one curve."
    chart, shown = Chart("collapse", caption), _clear_rings(rings, COLLAPSED_CURVES)
    for ring, colour in zip(shown, chart.colour_bar(rings.q[shown], label("q", rings.q_unit)), strict=True):
        x, name = rings.q[ring] ** 2 * rings.lag, f"q = {rings.q[ring]:.4g}"
        chart.panel.points(x, rings.measured_isf[ring], f"measured, {name}", colour)
        chart.panel.line(x, rings.modelled_isf[ring], f"fit, {name}", colour, linewidth=0.5, alpha=0.6)
    chart.panel.label(label("q²t", f"{result.msd.lag_unit}/{result.msd.unit}"), "f(q, t)", log_x=True)
    return chart


def _by_q(result: FitResult, rings: RingCurves) -> Chart:
    """D(q), or for a model with no D, the factor by which each ring would scale the MSD."""
    half = NormalDist().inv_cdf((1 + result.level) / 2) * rings.rate_ratio_error.clip(max=5)
    own, q = Band(*rings.rate_ratio * np.exp([0 * half, -half, half])), rings.all_q[rings.in_use]
    found = result.parameters.get("D")
    name, size = (label("D", found.unit), found.estimate) if found and found.estimate else ("MSD over the fit's", 1.0)
    caption = f"What each q gives by itself, with {100 * result.level:g} % intervals. A trend means a wrong model."
    chart = Chart("rate", caption)
    chart.panel.points(q, own.scaled(size), "each q alone", "black", markerfacecolor="white")
    chart.panel.line(rings.q_range, Band.of([found] * 2) if found and found.estimate else np.ones(2), "fit", BLUE)
    chart.panel.label(label("q", rings.q_unit), name, log_x=True)
    reach = np.clip(4 * np.nanmedian(np.abs(own.estimate - 1) + half), 0.1, 1)  # the faintest rings fall off the panel
    chart.panel.axes.set_ylim(size * (1 - reach), size * (1 + reach))
    chart.panel.legend(ncols=2, loc="upper center")
    return chart


def _distribution(found: Distribution, level: float) -> Chart:
    by_radius, peaks = found.radius_um is not None, f"{found.peaks} peak{'s' * (found.peaks > 1)}"
    caption = f"The share of the signal in each bin, with {100 * level:g} % intervals given {peaks}."
    chart = Chart("distribution", f"{caption} Bright particles count for more than dim ones.")
    x = found.D if found.radius_um is None else found.radius_um
    chart.panel.line(x, found.share, "distribution", marker=".")
    chart.panel.label(label("radius", "um") if by_radius else label("D", found.unit), "share of the signal", log_x=True)
    chart.panel.axes.set_ylim(bottom=0)
    return chart


def unpacked_frame(packed: bytes) -> Array:
    """uint8 (y, x, 2): the first frame, and whether each pixel is used."""
    thumbnail = json.loads(packed)
    return np.frombuffer(zlib.decompress(base64.b64decode(thumbnail["zlib"])), np.uint8).reshape(thumbnail["shape"])


def tinted(pixels: Array) -> Array:
    """As colours, with what is left out in orange."""
    grey = pixels[..., :1] / 255
    return np.where(pixels[..., 1:] > 0, grey, grey * 0.4 + np.array([0.45, 0.2, 0.1])) * np.ones(3)


def _frame(packed: bytes) -> Chart:
    pixels = unpacked_frame(packed)
    note = ", all of which is used." if pixels[..., 1].all() else ". The tinted part is left out."
    chart = Chart("frame", "The first frame" + note)
    chart.panel.axes.imshow(tinted(pixels))
    chart.panel.axes.set_axis_off()
    for name, image in zip(("grey", "used"), np.moveaxis(pixels, 2, 0), strict=True):
        chart.keep_image(name, np.arange(image.shape[1]), np.arange(image.shape[0]), image)
    return chart


def figures(result: FitResult) -> Iterator[Chart]:
    rings = result.ring_curves
    if result.distribution:
        yield _distribution(result.distribution, result.level)
    if result.has_msd:
        yield _msd(result, rings)
    if result.moduli:
        yield moduli_chart(result.moduli)
    if regions := [(name, region.msd) for name, region in result.regions.items() if region.has_msd]:
        yield msds_chart("regions", "The MSD in each region.", regions)
    if rings:
        yield from (draw(result, rings) for draw in (_isf, _collapse, _by_q))
        yield power_chart(rings.q, rings.q_unit, rings.amplitude, rings.noise)
    if file := result.attachment(THUMBNAIL):
        with file:
            yield _frame(file.read())
