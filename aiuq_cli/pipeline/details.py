"""What a result says beside its estimates: the rings, the drift, the exposure, and the data that plots need."""

from math import erfc

import numpy as np

from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score, t_critical
from aiuq_cli.numerics.uncertainty import Uncertainty, jacobian
from aiuq_cli.pipeline.record import Record
from aiuq_cli.scattering.likelihood.checks import ring_rates
from aiuq_cli.scattering.likelihood.likelihood import BATCHES
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.problem import Problem
from aiuq_cli.scattering.likelihood.terms.blur import Blur
from aiuq_cli.scattering.recording.drift import DRIFT_BATCHES
from aiuq_cli.scattering.recording.signal import Span
from aiuq_cli.scattering.recording.survey import Survey


def velocity(survey: Survey, scale: Scale, level: float) -> dict[str, Record]:
    factor, unit = scale.length / scale.time, f"{scale.length_unit}/{scale.time_unit}"
    values, halves = (
        survey.stage.velocity * factor,
        t_critical(level, DRIFT_BATCHES - 1) * survey.stage.velocity_error * factor,
    )
    return {
        f"velocity_{axis}": {"estimate": value, "lower": value - half, "upper": value + half, "unit": unit}
        for axis, value, half in zip("xy", values, halves, strict=True)
    }


def ring_span(edges: Array, span: Span, scale: Scale) -> Record:
    """`edges` bound the rings in use."""
    return {
        "used": span[1] - span[0],
        "q_range": np.array([edges.min(), edges.max()]) / scale.length,
        "q_unit": f"1/{scale.length_unit}",
    }


def fitted_exposure(best: Maximum, x: Array) -> Record:
    """`limit` is there if the particles' images show that the exposure is shorter than the frame interval."""
    blur = best.setup.term(Blur)
    assert blur
    return blur.reported(best.reading(blur, x)) | {"unit": best.problem.scale.time_unit, "fitted": bool(blur.unknowns)}


def term_table(best: Maximum, x: Array) -> list[Record]:
    """All that was allowed for beside the model, each with its sentence for the methods paragraph."""
    stage, differenced = best.problem.survey.stage, best.problem.rings.differenced
    always = {
        "background": "A static background was removed by differencing frames."
        if differenced
        else "The image was taken to have no static background.",
        "weights": "Each mode was weighted by 1 / q, so that the many at high q do not outvote the rest.",
    }
    if stage.is_followed:
        always["stage"] = (
            f"The {'vibration and ' * stage.unsteady}drift of the whole sample was measured and taken out."
        )
    rows: list[Record] = [{"name": name, "parameters": {}, "description": text} for name, text in always.items()]
    if undone := best.problem.survey.undone:
        rows.append({"name": "averaging", "parameters": undone.reported, "description": undone.decisions[0].outcome})
    readings = ((term, best.reading(term, x)) for term in best.setup.terms)
    return rows + [
        {"name": term.name, "parameters": term.reported(reading), "description": term.describe(reading)}
        for term, reading in readings
    ]


def ring_table(best: Maximum, x: Array) -> Record:
    """Each ring's A, B and rate, and its structure function as the survey measured it and as the fit has it."""
    likelihood, signal, scale = best.likelihood, best.problem.survey.signal, best.problem.scale
    rings, curves = likelihood.rings, likelihood.autocovariance(x, by_model=False)
    weights = (rings.geometry.ring == np.arange(*best.setup.span)[:, None]) * rings.series  # joins a ring's sectors
    weights /= weights.sum(axis=1, keepdims=True)
    lags = signal.lags[signal.lags < rings.longest_lag + 2]
    amplitude, noise = likelihood.amplitude(x), likelihood.noise(x)
    covariance = amplitude[:, None] * curves.isf.value + curves.noise.value
    modelled = covariance[:, :1] - likelihood.at_lags(covariance, lags)
    ratio, error = ring_rates(best.sandwich)
    return {
        "q": weights @ np.sqrt(likelihood.wavevectors.q2) / scale.length,
        "amplitude": weights @ (amplitude * curves.motion.value[:, 0]),
        "noise": weights @ noise,
        "rate_ratio": np.exp(weights @ ratio.clip(-5, 5)),
        "rate_ratio_error": weights @ error,
        "first": best.setup.span[0],
        "all_q": signal.q / scale.length,
        "lag": lags * scale.time,
        "measured": signal.structure[:, : len(lags)],
        "modelled": weights @ modelled,
    }


def isotropy_test(problem: Problem, uncertainty: Uncertainty) -> Record:
    """A Wald test that the two axes have one MSD, at three lags. A free angle costs one more degree of freedom."""
    model = problem.model
    assert model.axes
    axes, lags = model.axes, np.array([1.0, 4.0, 16.0, 64.0])[: min(3, len(model.axes.base.parameters))]

    def log_ratio(theta: Array) -> Array:
        return np.log(np.divide(*axes.msds(lags, model.values(theta))))

    rows, ratio = jacobian(log_ratio, uncertainty.theta), log_ratio(uncertainty.theta)
    wald = ratio @ np.linalg.pinv(rows @ uncertainty.covariance @ rows.T, hermitian=True) @ ratio
    batches, dof = min(BATCHES, len(problem.rings.frames)) - 1, len(lags) + ("angle" in model.names)
    score = chi_square_score((batches - dof / 2) * np.log1p(wald / batches), dof)
    return {"ratio": np.exp(ratio[0]), "p_value": erfc(score / 2**0.5) / 2}
