"""The figures of `aiuq groups`."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.report.drawing import BLUE, GREY, Chart, colour_of, label, spans_decades
from aiuq_cli.report.figures.curves import label_moduli, msds_chart, storage_note
from aiuq_cli.results.estimate import Band
from aiuq_cli.results.groups import GroupsResult

MARKERS = "os^Dv<>ph"  # of the replicates
UPRIGHT_LETTERS = 40  # in all the names along the axis; more are slanted


def _videos_and_means(result: GroupsResult) -> Chart:
    """Conditions stand side by side, or at their doses if a trend runs through them."""
    trend, names = result.trend, list(result.groups)
    log_x = bool(trend and trend.log_x)
    places = np.array([result.doses[name] for name in names]) if trend else np.arange(len(names), dtype=float)
    scaled = np.log(places) if log_x else places
    gap = np.diff(np.unique(scaled)).min(initial=np.ptp(scaled) / 6 if trend else 1)
    caption = f"Each video (open), and the mean of each condition (filled), with {100 * result.level:g} % intervals."
    chart = Chart("groups", caption)
    panel, replicates = chart.panel, list(dict.fromkeys(one.replicate for one in result.members))
    if trend:
        panel.line(trend.x, trend.line, "trend", GREY, label="")
        chart.caption += " The line is the trend."
    for number, (name, group) in enumerate(result.groups.items()):
        own, colour = [one for one in result.members if one.condition == name], BLUE if trend else colour_of(number)
        own.sort(key=lambda one: replicates.index(one.replicate))
        shifts = scaled[number] + gap * np.linspace(-0.36, -0.1, len(own) + 2)[1:-1]
        for one, x in zip(own, np.exp(shifts) if log_x else shifts, strict=True):
            marker, band = MARKERS[replicates.index(one.replicate) % len(MARKERS)], Band.of([one.value])
            panel.keep(one.video, [result.doses[name] if trend else name], band)
            panel.draw_points([x], band, colour, fmt=marker, markerfacecolor="white", alpha=0.8)
        panel.keep("mean", [result.doses[name] if trend else name], band := Band.of([group.value]))
        panel.draw_points(places[[number]], band, colour, size=1.6, elinewidth=1.6, capsize=3)
    if len(replicates) > 1:
        chart.caption += f" Each {result.settings['within']} has its own symbol."
    values = [one.value.estimate for one in result.members]
    unit, x_name = result.members[0].value.unit, label(result.by, result.dose_unit * bool(trend))
    panel.label(
        x_name,
        label(result.quantity, unit),
        log_x,
        (log_x and result.logarithmic) or spans_decades(np.array(values, float)),
    )
    if not trend:
        slanted = sum(map(len, names)) > UPRIGHT_LETTERS
        panel.axes.set_xticks(places - 0.1, names, rotation=40 * slanted, ha="right" if slanted else "center")
        panel.axes.set(xlim=(-0.7, len(names) - 0.5), xlabel="")
        panel.axes.tick_params("x", length=0)
    return chart


def _moduli(result: GroupsResult) -> Chart:
    chart = Chart(
        "moduli",
        "The mean moduli of each condition." + storage_note(result.pooled_moduli.values()),
        columns=2,
        sharey=True,
    )
    for panel, part, title in zip(chart.panels, ("storage", "loss"), ("G′, storage", "G″, loss"), strict=True):
        for number, (name, moduli) in enumerate(result.pooled_moduli.items()):
            panel.line(moduli.omega, getattr(moduli, part), f"{title}, {name}", colour_of(number), label=name)
        label_moduli(panel, result.pooled_moduli.values())
        panel.axes.set_title(title, fontsize="medium")
        panel.axes.label_outer()
    chart.panel.legend()
    return chart


def figures(result: GroupsResult) -> Iterator[Chart]:
    yield _videos_and_means(result)
    if result.msds:
        caption = "The mean MSD of each condition. The bands include the scatter between replicates."
        yield msds_chart("msd", caption, result.msds.items())
    if result.pooled_moduli:
        yield _moduli(result)
