"""`--model distribution`: as many peaks of D as the likelihood asks for, and the share of the signal at each D."""

from collections.abc import Callable, Iterator
from statistics import NormalDist

import numpy as np

from aiuq_cli.models.model import Model, Values
from aiuq_cli.models.peaks import MAX_PEAKS, VARIANCE, mean_rate, peaks_model, polydispersity_index, rates_and_shares
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Uncertainty, central
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, Fitted
from aiuq_cli.pipeline.ranking import common_fits
from aiuq_cli.pipeline.stages import Pipeline, Stage
from aiuq_cli.pipeline.summary import exponentiated, undetermined
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.fit import Distribution
from aiuq_cli.results.part import Record, plain
from aiuq_cli.results.result import Measured
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.errors import UsageError

EVIDENCE = 9.2  # χ² that chance exceeds one time in 100, for the two parameters that a peak adds: its D and its share
BINS_PER_DECADE = 10
MARGIN_DECADES = 1.2  # of the bins, beyond the outer peaks
DRAWS = 1000
OPEN_REACH = 5.0  # how far a draw goes, in fitted form, where a parameter's interval is open


def _choose_peaks(one_peak: DefaultFit, settings: FitSettings) -> tuple[DefaultFit, list[Decision]]:
    """A peak is added while a likelihood-ratio test asks for it."""
    chosen, decisions = one_peak, []
    for count in range(2, MAX_PEAKS + 1):
        more = DefaultFit(chosen.pipeline, settings, peaks_model(count))
        common = common_fits({count - 1: chosen, count: more})
        likelihoods = [fit.sandwich.point.value for fit in common.fits.values()]
        gain = 2 * (likelihoods[-1] - likelihoods[0]) / common.discount
        added = count in common.fits and (gain > EVIDENCE or len(likelihoods) == 1)
        outcome = f"The data call for {count} peaks of D, not {count - 1}." if added else "No peak was added."
        decisions.append(
            Decision(f"Do {count} peaks of D fit better than {count - 1}?", gain, EVIDENCE, outcome, added)
        )
        if not added:
            break
        chosen = more
    return chosen, decisions


def _draws(model: Model, uncertainty: Uncertainty, level: float) -> Array:
    """Fitted parameters, shaped (parameter, draw), that have the fit's correlations and each one's own interval."""
    count, theta = len(model.names), uncertainty.theta[:, None]
    _, lower, upper = uncertainty.parameters(np.eye(count), slice(None))
    ends = np.clip([lower, upper], *model.bounds)[..., None]
    distances: Array = np.abs(ends - theta)
    below, above = distances.clip(max=OPEN_REACH)
    errors = np.sqrt(uncertainty.covariance.diagonal()) + 1e-300
    correlation = uncertainty.covariance / errors / errors[:, None]
    np.fill_diagonal(correlation, 1)
    scores = np.random.default_rng(0).multivariate_normal(np.zeros(count), correlation, DRAWS, check_valid="ignore").T
    steps = scores * np.where(scores < 0, below, above) / NormalDist().inv_cdf((1 + level) / 2)
    return np.clip(theta + steps, *model.bounds[..., None])


def _bin_shares(values: Values, edges: Array) -> Array:
    """Shaped (draw, bin). The outer bins take the tails, so each row adds up to 1."""
    from scipy.special import gammainc

    shape = 1 / values[VARIANCE]
    peaks = zip(*rates_and_shares(values), strict=True)
    below = sum(share * gammainc(shape, edges[1:-1, None] * shape / rate) for rate, share in peaks)
    return np.diff(below, axis=0, prepend=0, append=1).T


def _with_best(values: Array, level: float) -> Band:
    """The first row is at the best fit, and the others are draws."""
    _, lower, upper = central(values[1:], level)
    return Band(values[0], np.minimum(lower, values[0]), np.maximum(upper, values[0]))


def _parameters(found: Measured, values: Values, mean: Estimate, level: float) -> Iterator[tuple[str, Estimate]]:
    """Those of a model of peaks as people quote them, and then the material's."""
    yield "D", mean
    yield "polydispersity_index", Estimate.of(_with_best(polydispersity_index(values), level))
    shares = rates_and_shares(values)[1]
    for number, share in enumerate(shares if len(shares) > 1 else (), 1):
        yield f"D_{number}", Estimate.of(np.array(found.parameters[f"sigma2_{number}"][:3], float) / 4, mean.unit)
        yield f"share_{number}", Estimate.of(_with_best(share, level))
    yield from ((name, one) for name, one in found.parameters.items() if name not in values)


def _distribution(values: Values, to_unit: float, parameters: dict[str, Estimate], level: float) -> Distribution:
    """`to_unit` turns sigma2 in pixels and frames into D in the result's unit."""
    peaks = np.log10([rate[0] for rate in rates_and_shares(values)[0]])
    steps = np.arange(-MARGIN_DECADES * BINS_PER_DECADE, (np.ptp(peaks) + MARGIN_DECADES) * BINS_PER_DECADE + 1)
    centres = 10 ** (peaks[0] + steps / BINS_PER_DECADE)
    edges = np.r_[0, np.sqrt(centres[1:] * centres[:-1]), np.inf]
    mean, radius = parameters["D"], parameters.get("radius")
    sizes = (
        radius.estimate * mean.estimate / (centres * to_unit) if radius and radius.estimate and mean.estimate else None
    )
    share = _with_best(_bin_shares(values, edges), level)
    return Distribution(D=centres * to_unit, unit=mean.unit, radius_um=sizes, share=share, peaks=len(peaks))


def _estimates(one_peak: DefaultFit, settings: FitSettings) -> Record:
    pipeline, level = one_peak.pipeline, settings.level
    chosen, decisions = _choose_peaks(one_peak, settings)
    model, outcome, scale = chosen.model, chosen.outcome(level), pipeline.scale
    record, uncertainty = (
        describe(model, outcome, settings, scale, pipeline.video.span(pipeline.load.value.rows)),
        outcome.uncertainty,
    )
    values = model.values(np.c_[uncertainty.theta, _draws(model, uncertainty, level)])
    found, to_unit = Measured.of(record), scale.length**2 / scale.time / 4
    mean = exponentiated(uncertainty.curve(lambda theta: np.log([mean_rate(model.values(theta)) * to_unit])))
    parameters = dict(_parameters(found, values, mean.estimates(found.parameters["sigma2_1"].unit)[0], level))
    own = {
        "parameters": parameters,
        "distribution": _distribution(values, to_unit, parameters, level),
        "decisions": [*record["decisions"], *decisions],
        "warnings": [*(one for one in found.notices if one.code != "unidentified"), *undetermined(parameters)],
    }
    return record | plain(own)


def distribution_method(pipeline: Pipeline, settings: FitSettings) -> tuple[Stage[Fitted], Callable[[], Record]]:
    """The fit of one peak, whose key holds all that decides the result, and a call that gives the estimates."""
    if settings.anisotropy != "none":
        raise UsageError("--anisotropy needs a model of the MSD, and distribution is a model of the ISF.")
    one_peak = DefaultFit(pipeline, settings, peaks_model(1))
    return one_peak.stage, lambda: _estimates(one_peak, settings)
