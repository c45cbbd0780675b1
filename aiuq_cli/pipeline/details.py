"""What a result says beside its estimates: the rings, the drift, the exposure, and the data that plots need."""

from math import erfc

import numpy as np

from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.tails import chi_square_score, t_critical
from aiuq_cli.numerics.uncertainty import Uncertainty, jacobian
from aiuq_cli.pipeline.record import Record
from aiuq_cli.scattering.estimate.checks import ring_rates
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.problem import Problem
from aiuq_cli.scattering.likelihood.covariance import exposure_from_blur
from aiuq_cli.scattering.likelihood.likelihood import BATCHES
from aiuq_cli.scattering.recording.drift import DRIFT_BATCHES
from aiuq_cli.scattering.recording.survey import Span, Survey


def velocity(survey: Survey, scale: Scale, level: float) -> dict[str, Record]:
    factor, unit = scale.length / scale.time, f"{scale.length_unit}/{scale.time_unit}"
    values, halves = survey.velocity * factor, t_critical(level, DRIFT_BATCHES - 1) * survey.velocity_error * factor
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


def fitted_exposure(problem: Problem, fit: Fit, scale: Scale) -> Record:
    """`limit` is there if the particles' images show that the exposure is shorter than the frame interval."""
    if problem.exposure is not None:
        return {"estimate": problem.exposure * scale.time, "unit": scale.time_unit, "fitted": False}
    model, count = problem.model, len(problem.model.parameters)
    blurs = np.array([fit.estimate[count], fit.setup.upper[count]])
    estimate, limit = scale.time * np.real(exposure_from_blur(model, model.values(fit.estimate[:count]), blurs)).ravel()
    return {"estimate": estimate, "unit": scale.time_unit, "fitted": True} | ({"limit": limit} if blurs[1] < 1 else {})


def ring_table(problem: Problem, fit: Fit, scale: Scale) -> Record:
    """Each ring's A, B and rate, and its structure function as the survey measured it and as the fit has it."""
    likelihood, x, survey = fit.setup.likelihood(problem), fit.estimate, problem.survey
    rings, decay = likelihood.rings, likelihood.decay(x)[0]
    weights = (rings.ring == np.arange(*fit.setup.span)[:, None]) * rings.series  # joins the sectors of a ring
    weights /= weights.sum(axis=1, keepdims=True)
    lags = survey.lags[survey.lags < decay.shape[1]]
    recorded = (whole := likelihood.with_stuck(decay, x)) - whole[:, :1]
    amplitude, noise = likelihood.amplitude(x), likelihood.noise(x)
    modelled = amplitude[:, None] * recorded[:, lags] + noise[:, None] * (1 - likelihood.noise_memory(x) ** lags)
    ratio, error = ring_rates(fit.sandwich)
    return {
        "q": weights @ np.sqrt(likelihood.wavevectors.q2) / scale.length,
        "amplitude": weights @ (amplitude * (1 - decay[:, 0])),
        "noise": weights @ noise,
        "rate_ratio": np.exp(weights @ ratio.clip(-5, 5)),
        "rate_ratio_error": weights @ error,
        "first": fit.setup.span[0],
        "all_q": survey.q / scale.length,
        "lag": lags * scale.time,
        "measured": survey.structure[:, : len(lags)],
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
