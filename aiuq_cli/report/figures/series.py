"""The figures of `aiuq series`. Times are in the unit in which the user wrote them."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.report.drawing import BLUE, GREEN, ORANGE, Chart, Panel, label, spans_decades
from aiuq_cli.report.figures.curves import label_moduli, label_msd
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.series import Logistic, Point, SeriesResult, Superposition


def _against_time(panel: Panel, result: SeriesResult, name: str, log: bool = False) -> None:
    """Labels the axes, and marks each gel point with its interval."""
    for found, colour in zip(result.gel.found, (ORANGE, GREEN), strict=False):
        time, *ends = np.array([found.estimate, found.lower, found.upper]) * result.shown_factor
        panel.axes.axvline(time, color=colour)
        panel.axes.axvspan(*ends, color=colour, alpha=0.2, linewidth=0)
    panel.label(label("time", result.shown_unit), name, log_y=log)


def _quantities(result: SeriesResult) -> Iterator[Chart]:
    rows = [(point.time * result.shown_factor, result.quantities(point)) for point in result.fitted]
    marks = " The vertical line is the gel point." * bool(result.gel.found)
    for name in dict.fromkeys(name for _, row in rows for name in row):
        times, estimates = zip(*((time, row[name]) for time, row in rows if name in row), strict=True)
        at_lag = name in ("MSD", "exponent") and result.model == "free"
        where = f" at a lag of {result.reference_lag:.4g} {result.fitted[0].msd.lag_unit}" if at_lag else ""
        chart, band = (
            Chart(f"{name}_at_lag" if at_lag else name, f"{name}{where} against time.{marks}"),
            Band.of(estimates),
        )
        chart.panel.points(times, band, name)
        _against_time(chart.panel, result, label(name, estimates[0].unit), spans_decades(band.estimate))
        yield chart


def _coloured(chart: Chart, result: SeriesResult, points: list[Point]) -> Iterator[tuple[Point, str, object]]:
    """Each point with its name and its colour on a bar of time."""
    times = [point.time * result.shown_factor for point in points]
    names = (f"{time:.6g} {result.shown_unit}" for time in times)
    return zip(points, names, chart.colour_bar(times, label("time", result.shown_unit)), strict=True)


def _msds(result: SeriesResult) -> Chart:
    chart = Chart("msd", "The MSD at each time, over the lags that the data support.")
    for point, name, colour in _coloured(chart, result, result.fitted):
        kept = point.msd.supported_places
        chart.panel.line(point.msd.lag[kept], point.msd.band.at(kept), name, colour)
    label_msd(chart.panel, result.fitted[0].msd)
    return chart


def _moduli(result: SeriesResult, points: list[Point]) -> Chart:
    chart = Chart("moduli", "The storage modulus G′ and the loss modulus G″ at each time.", columns=2, sharey=True)
    for point, name, colour in _coloured(chart, result, points):
        if moduli := point.moduli:
            for panel, band, symbol in zip(chart.panels, (moduli.storage, moduli.loss), ("G′", "G″"), strict=True):
                panel.line(moduli.omega, band, f"{symbol}, {name}", colour)
    for panel, title in zip(chart.panels, ("G′, storage", "G″, loss"), strict=True):
        label_moduli(panel, [point.moduli for point in points if point.moduli])
        panel.axes.set_title(title, fontsize="medium")
        panel.axes.label_outer()
    return chart


def _logistic(result: SeriesResult, found: Logistic) -> Chart:
    caption = (
        "rho, the share of a displacement that is left a frame later, with a generalised logistic curve through it."
        " The curve is steepest at the gel point."
    )
    chart = Chart("logistic", caption)
    chart.panel.points(found.times * result.shown_factor, found.rho, "each time")
    chart.panel.line(found.curve.time * result.shown_factor, found.curve.rho, "logistic curve")
    _against_time(chart.panel, result, "rho")
    return chart


def _superposition(result: SeriesResult, found: Superposition) -> Chart:
    caption = "The MSD curves, shifted onto one master curve before the gel point (blue) and one after it (orange)."
    chart = Chart("superposition", caption)
    for time, curve, a, b in zip(found.times, found.curves, found.lag_shift, found.msd_shift, strict=True):
        name, colour = (
            f"{time * result.shown_factor:.6g} {result.shown_unit}",
            BLUE if time < found.estimate else ORANGE,
        )
        chart.panel.line(a * curve.lag, b * curve.msd, name, colour, marker=".", linewidth=0.6)
    chart.panel.label("shifted lag", "shifted MSD", log_x=True, log_y=True)
    return chart


def figures(result: SeriesResult) -> Iterator[Chart]:
    yield from _quantities(result)
    yield _msds(result)
    if points := [point for point in result.points if point.moduli]:
        yield _moduli(result, points)
    if result.gel.logistic:
        yield _logistic(result, result.gel.logistic)
    if result.gel.superposition:
        yield _superposition(result, result.gel.superposition)
