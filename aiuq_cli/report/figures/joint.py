"""The figures of a joint fit."""

from collections.abc import Iterator

from aiuq_cli.report.drawing import Chart
from aiuq_cli.report.figures import fit
from aiuq_cli.report.figures.curves import msds_chart
from aiuq_cli.results.joint import JointResult


def figures(result: JointResult) -> Iterator[Chart]:
    yield from fit.figures(result)
    curves = zip(result.names, (video.msd for video in result.videos), strict=True)
    yield msds_chart("members", "The MSD of each video alone.", curves)
