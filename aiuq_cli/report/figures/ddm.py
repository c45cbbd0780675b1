"""The figures of `aiuq ddm`."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, Chart, label
from aiuq_cli.report.figures.curves import power_chart
from aiuq_cli.results.ddm import ARRAYS, Classical, DdmResult, Sectors, TwoTime
from aiuq_cli.results.estimate import Band

CURVES = 6
LAGS = 50


def _by_q(found: Classical, level: float) -> Chart:
    caption = (
        f"One exponential at each q, with {100 * level:g} % intervals. For simple diffusion, rate / q² is D at all."
    )
    chart, median, known = Chart("rate", caption), found.median_diffusivity.value, np.isfinite(found.rate)
    chart.panel.points(found.q, found.band, "each q alone", "black", markerfacecolor="white")
    if median.estimate:
        chart.panel.line(found.q[known][[0, -1]], Band.of([median] * 2), "median", BLUE)
        chart.panel.axes.set_ylim(0, 2.5 * median.estimate)
    chart.panel.label(label("q", found.q_unit), label("rate / q²", median.unit), log_x=True)
    chart.panel.legend(ncols=2, loc="upper center")
    return chart


def _decays(found: Classical, lags: Array, structure: Array) -> Iterator[Chart]:
    """The structure function and the ISF, at a few of the q whose rate is known and whose signal is clear."""
    rings = np.flatnonzero(np.isfinite(found.rate) & (found.amplitude > found.noise))
    rings = rings if len(rings) else np.arange(len(found.q))
    rings = np.unique(rings[np.linspace(0, len(rings) - 1, CURVES).round().astype(int)])
    at = np.unique(np.geomspace(1, max(len(lags) // 2, 1), LAGS).round().astype(int)) - 1
    dots = "measured (dots), and one exponential (lines)."
    raw = Chart("structure_function", f"The image structure function D(q, t) at a few q: {dots}")
    isf = Chart("isf", f"The intermediate scattering function (ISF) at a few q: {dots}")
    for chart in (raw, isf):
        for ring, colour in zip(rings, chart.colour_bar(found.q[rings], label("q", found.q_unit)), strict=True):
            amplitude, noise, name = found.amplitude[ring], found.noise[ring], f"q = {found.q[ring]:.4g}"
            curves = np.array([structure[ring, at], noise - amplitude * np.expm1(-found.rate[ring] * lags[at])])
            measured, fitted = curves if chart is raw else 1 - (curves - noise) / amplitude
            chart.panel.points(lags[at], measured, f"measured, {name}", colour)
            chart.panel.line(lags[at], fitted, f"fit, {name}", colour, linewidth=0.8)
    raw.panel.label(label("lag", found.time_unit), "D(q, t) (counts²)", log_x=True, log_y=True)
    isf.panel.label(label("lag", found.time_unit), "f(q, t)", log_x=True)
    yield from (raw, isf)


def _sectors(sectors: Sectors, unit: str) -> Chart:
    chart = Chart("sectors", "D along each direction of q, in degrees from +x toward +y.")
    chart.panel.points(sectors.angle, sectors.diffusivity, "each sector")
    chart.panel.label("direction (degrees)", label("rate / q²", unit))
    chart.panel.axes.set(xticks=range(0, 180, 45), ylim=(0, None))
    return chart


def _map(found: Classical, pairs: TwoTime, times: Array, correlation: Array) -> Chart:
    caption = (
        f"How alike the frames at two times are, at q = {label(f'{pairs.q:.3g}', found.q_unit)}. A ridge that widens"
        " means motion that slows down, and squares mean bursts."
    )
    chart, name = Chart("two_time", caption, tall=1.15), label("time", found.time_unit)
    span = (*times[[0, -1]], *times[[0, -1]])
    image = chart.panel.axes.imshow(correlation, "magma", aspect="auto", vmin=0, vmax=1, origin="lower", extent=span)
    chart.colorbar(image, label="correlation")
    chart.panel.label(name, name)
    chart.keep_image("correlation", times, times, correlation, ("first_time", "second_time"))
    return chart


def _variance(pairs: TwoTime, unit: str) -> Chart:
    caption = "The variance over time of the correlation at each lag. Ageing and bursts raise a peak in it."
    chart = Chart("temporal_variance", caption)
    chart.panel.points(pairs.lag, pairs.variance, "variance", fmt="o-")
    chart.panel.label(label("lag", unit), "χ", log_x=True)
    return chart


def figures(result: DdmResult) -> Iterator[Chart]:
    found, pairs, arrays = result.classical, result.two_time, {}
    if stored := result.attachment(ARRAYS):
        import h5py

        with stored, h5py.File(stored) as file:
            arrays = {
                name: file[name][()] for name in ("lag", "structure_function", "time", "two_time") if name in file
            }
    if pairs and arrays:
        yield _map(found, pairs, arrays["time"], arrays["two_time"])
    if pairs:
        yield _variance(pairs, found.time_unit)
    if result.sectors:
        yield _sectors(result.sectors, found.median_diffusivity.unit)
    yield _by_q(found, result.level)
    if arrays:
        yield from _decays(found, arrays["lag"], arrays["structure_function"])
    yield power_chart(found.q, found.q_unit, found.amplitude, found.noise)
