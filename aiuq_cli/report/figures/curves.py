"""Figures that several commands share: MSDs, moduli, and the power in each ring."""

from collections.abc import Iterable

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.report.drawing import BLUE, ORANGE, Chart, Panel, colour_of, label
from aiuq_cli.results.curves import Curve, Moduli

SHOWN_DECADES = 2  # below |G*|; a modulus that is smaller still is zero within its interval


def label_msd(panel: Panel, msd: Curve) -> None:
    panel.label(label("lag", msd.lag_unit), label("MSD", msd.unit), log_x=True, log_y=True)


def label_moduli(panel: Panel, curves: Iterable[Moduli]) -> None:
    first, *_ = curves = list(curves)
    size = np.concatenate([np.hypot(one.storage.estimate, one.loss.estimate) for one in curves])
    panel.label(label("ω", first.omega_unit), label("modulus", first.unit), log_x=True, log_y=True)
    panel.axes.set_ylim(np.nanmin(size) / 10**SHOWN_DECADES, np.nanmax(size) * 3)


def storage_note(curves: Iterable[Moduli]) -> str:
    """Why a figure seems to lack G′."""
    hidden = all((one.storage.upper < one.loss.estimate / 10**SHOWN_DECADES).all() for one in curves)
    return " G′ is too small to appear: the model is that of a liquid." * hidden


def msds_chart(name: str, caption: str, curves: Iterable[tuple[str, Curve]]) -> Chart:
    chart = Chart(name, caption)
    for number, (title, msd) in enumerate(curves):
        chart.panel.line(msd.lag, msd.band, title, colour_of(number))
    label_msd(chart.panel, msd)
    chart.panel.legend()
    return chart


def moduli_chart(moduli: Moduli) -> Chart:
    chart = Chart(
        "moduli", "The moduli, by the generalised Stokes–Einstein relation at ω = 1/t." + storage_note([moduli])
    )
    chart.panel.line(moduli.omega, moduli.storage, "G′, storage", ORANGE)
    chart.panel.line(moduli.omega, moduli.loss, "G″, loss", BLUE)
    label_moduli(chart.panel, [moduli])
    chart.panel.legend()
    return chart


def power_chart(q: Array, q_unit: str, amplitude: Array, noise: Array) -> Chart:
    chart = Chart("amplitude", "The power of the moving particles (A) and of the camera's noise (B) at each q.")
    for values, name, colour in ((amplitude, "A, the signal", BLUE), (noise, "B, the noise", ORANGE)):
        chart.panel.points(q, np.where(values > 1e-7 * np.nanmax(amplitude), values, np.nan), name, colour, fmt="o-")
    chart.panel.label(label("q", q_unit), "power (counts²)", log_x=True, log_y=True)
    chart.panel.legend()
    return chart
