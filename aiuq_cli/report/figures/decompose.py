"""The figures of `aiuq decompose`."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, GREY, ORANGE, Chart, colour_of, label
from aiuq_cli.results.decompose import DecomposeResult, Mode
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.result import DECOMPOSITION

IMAGES = 6
TRACES = 4
POINTS = 2000


def _real(mode: Array) -> Array:
    """A complex mode at the phase where it is largest."""
    return (mode * np.exp(-0.5j * np.angle(np.nansum(mode**2)))).real


def _loadings(modes: Array, word: str) -> Chart:
    chart, series = Chart("modes", f"How much of each {word} is in each series."), np.arange(modes.shape[1]) + 1
    for number, mode in enumerate(modes):
        chart.panel.line(series, _real(mode), f"{word} {number + 1}", colour_of(number), marker="o" * (len(mode) < 40))
    chart.panel.label("series", "loading")
    chart.panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return chart


def _images(modes: Array, word: str) -> Chart:
    caption = f"The image of each {word}. Red and blue parts change in opposite directions."
    chart = Chart("modes", caption, 2, IMAGES // 2)
    for panel in chart.panels:
        panel.axes.set_axis_off()
    for number, (panel, mode) in enumerate(zip(chart.panels, map(_real, modes), strict=False), 1):
        limit = np.nanquantile(np.abs(mode), 0.999)
        panel.axes.imshow(mode, cmap="RdBu_r", vmin=-limit, vmax=limit)
        panel.axes.set_title(f"{word} {number}", fontsize="small")
        chart.keep_image(f"{word}_{number}", np.arange(mode.shape[1]), np.arange(mode.shape[0]), mode)
    return chart


def _traces(result: DecomposeResult, times: Array, factors: Array, deviations: Array, word: str) -> Chart:
    caption = f"Each {word} over time." + " The shaded part is forecast." * bool(result.factors)
    chart, shown = Chart("traces", caption, factors.shape[1], tall=0.3 * factors.shape[1]), slice(-POINTS, None)
    halves = NormalDist().inv_cdf((1 + result.level) / 2) * deviations[shown].T
    for number, (panel, mean, half) in enumerate(zip(chart.panels, factors[shown].real.T, halves, strict=True), 1):
        panel.line(times[shown], Band(mean, mean - half, mean + half), f"{word} {number}")
        panel.label(label("time", result.time_unit), f"{word} {number}")
        if result.factors:
            panel.axes.axvspan(result.forecast.past.time[-1], times[-1], color=GREY, alpha=0.15, linewidth=0)
    return chart


def _forecast(result: DecomposeResult) -> Chart:
    forecast, count = result.forecast, min(TRACES, len(result.forecast.series))
    caption = f"The last values, and the forecast with its {100 * result.level:g} % band."
    chart, recent = Chart("forecast", caption, count, tall=0.3 * count), slice(-6 * max(len(forecast.time), 10), None)
    for place, (panel, name) in enumerate(zip(chart.panels, forecast.series, strict=False)):
        panel.line(forecast.past.time[recent], forecast.past.values[recent, place], name, marker=".")
        panel.line(forecast.time, forecast.band(place), f"{name}, forecast", ORANGE)
        panel.axes.set_title(name, fontsize="small", loc="left", pad=1)
        panel.label(label("time", result.time_unit), "")
    return chart


def _spectrum(modes: Sequence[Mode]) -> Chart:
    chart = Chart("spectrum", "Every mode. Orange ones are steady oscillations.")
    for oscillates, name, colour in ((True, "steady oscillation", ORANGE), (False, "other", BLUE)):
        rates = [(one.frequency.estimate, one.decay_rate.estimate) for one in modes if one.oscillates == oscillates]
        frequency, decay = np.array(rates, float).reshape(-1, 2).T
        chart.panel.points(frequency, decay, name, colour)
    chart.panel.level(0)
    chart.panel.label(label("frequency", modes[0].frequency.unit), label("decay rate", modes[0].decay_rate.unit))
    return chart


def figures(result: DecomposeResult) -> Iterator[Chart]:
    if result.modes:
        yield _spectrum(result.modes)
    if stored := result.attachment(DECOMPOSITION):
        import h5py

        with stored, h5py.File(stored) as file:
            modes, factors = file["modes"][:IMAGES], file["factors"][:, :TRACES]
            times = np.r_[file["time"], file["forecast_time"]][: len(factors)]
            deviations = file["factors_sd"][:, :TRACES] if "factors_sd" in file else np.zeros(factors.shape)
        word = "mode" if result.modes else "factor"
        yield (_loadings if modes.ndim == 2 else _images)(modes, word)
        yield _traces(result, times, factors, deviations, word)
    yield _forecast(result)
