"""The figures of `aiuq ddm`."""

from collections.abc import Iterator

from aiuq_cli.report.drawing import Chart, label
from aiuq_cli.report.figures.curves import power_chart
from aiuq_cli.results.ddm import DdmResult


def figures(result: DdmResult) -> Iterator[Chart]:
    found = result.classical
    chart = Chart("rate", "One exponential for each ring. For simple diffusion, rate / q² is D at every q.")
    chart.panel.points(found.q, found.diffusivity, "each q alone")
    chart.panel.label(label("q", found.q_unit), label("rate / q²", found.median_diffusivity.unit), True, True)
    yield chart
    yield power_chart(found.q, found.q_unit, found.amplitude, found.noise)
