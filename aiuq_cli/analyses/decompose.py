"""`aiuq decompose`."""

from collections.abc import Callable
from copy import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aiuq_cli.latent import dmd, gppca
from aiuq_cli.latent.reduction import KEPT, MAX_GRAM, Components, Strips, choose_rank, principal_components
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.kernels import ORDERS
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.uncertainty import variances as row_variances
from aiuq_cli.pipeline.hdf5 import arrays_hdf5
from aiuq_cli.pipeline.observed import MIN_ROWS, Observed, observe_table, observe_video
from aiuq_cli.pipeline.provenance import result_record
from aiuq_cli.pipeline.record import Progress, Record, file_identity, stamped
from aiuq_cli.pipeline.stages import opened
from aiuq_cli.results.decompose import DecomposeResult
from aiuq_cli.results.part import plain
from aiuq_cli.results.result import DECOMPOSITION
from aiuq_cli.settings.latent import DecomposeSettings, Latent
from aiuq_cli.settings.schema import AnalysisSettings
from aiuq_cli.settings.video import Scales, Selection
from aiuq_cli.support.errors import FitError, InputError, UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import available_cores

MAX_DISTINCT = 40  # factors
MAX_FORECAST_VALUES = 200_000_000
FILLINGS = 8  # rounds in which a table's missing values are replaced by their reconstruction
LISTED_SERIES = 32  # with more, the JSON holds the forecast of EXAMPLES of them
EXAMPLES = 4
RECENT = 200  # rows that the JSON keeps, to plot before the forecast

type Reduce = Callable[[Strips, bool, int | None], Components]


class _Found(NamedTuple):
    body: Record
    arrays: dict[str, tuple[Array, str]]
    modes: Array  # (mode, series)
    forecast: Array  # (step, series)
    deviation: Array
    critical: float


def _interval(estimate: float, half: float, unit: str) -> Record:
    return {"estimate": estimate, "lower": estimate - half, "upper": estimate + half, "unit": unit}


class _Job(Frozen):
    observed: Observed
    settings: DecomposeSettings
    reduce: Reduce = principal_components

    @property
    def strips(self) -> Strips:
        return Strips(self.observed.values, self.settings.threads or available_cores())

    @property
    def shown(self) -> int:
        return KEPT * 4 if self.observed.used is None else self.settings.images

    @property
    def future(self) -> Array:
        return self.observed.times[-1] + self.observed.step * np.arange(1, self.settings.horizon + 1)

    def components(self, centred: bool) -> Components:
        values = self.observed.values
        if all((row == values[0]).all() for row in values[::-1]):
            raise FitError("Every row is the same, so there is nothing to decompose.")
        return self.reduce(self.strips, centred, self.settings.rank)

    def rank(self, components: Components, most: int) -> int:
        """A rank that exact data do not reach is lowered to theirs."""
        most = min(most, components.series)
        if (self.settings.rank or 0) > most:
            raise UsageError(f"--rank can be {most} at most for these data.")
        return min(self.settings.rank or choose_rank(components), most, components.scores.shape[1])


def _dmd(job: _Job) -> _Found:
    observed, unit, step = job.observed, job.observed.unit, job.observed.step
    gaps = np.diff(observed.times) / step
    even = np.abs(gaps - 1) < 0.2
    if even.sum() < max(MIN_ROWS - 1, 0.6 * len(gaps)) or gaps.sum() > 10 * len(gaps):
        raise InputError("DMD needs complete rows at even times, with few gaps. Use --method gppca.")
    steps, components = np.r_[0, np.where(even, 1, gaps.round().clip(2)).cumsum()].astype(int), job.components(False)
    fit = dmd.fit_dmd(components, job.rank(components, even.sum() - 1), steps, may_grow=not job.settings.rank)
    critical, upper = t_critical(job.settings.level, fit.dof), np.flatnonzero(fit.eigenvalues.imag >= 0)
    values = fit.eigenvalues[upper]
    rates, halves = np.log(values + 1e-300) / step, critical * fit.errors[upper] / (np.abs(values) + 1e-300) / step
    listed = [
        {
            "frequency": _interval(
                rate.imag / (2 * np.pi), (value.imag > 0) * half / (2 * np.pi), "Hz" if unit == "s" else f"1/{unit}"
            ),
            "decay_rate": _interval(-rate.real, half, f"1/{unit}"),
            "share": share,
            "oscillates": line,
        }
        for value, rate, half, share, line in zip(
            values, rates, halves, fit.shares[upper], fit.oscillating[upper], strict=True
        )
    ]
    body = {
        "rank": len(fit.sizes),
        "modes": plain(listed),
        "eigenvalues": [[z.real, z.imag] for z in fit.eigenvalues.tolist()],
    }
    arrays = {"eigenvalues": (fit.eigenvalues, ""), "factors": (fit.traces[:, upper], "")}
    modes, forecast, deviation = dmd.modes_and_forecast(fit, job.strips, upper[: job.shown], job.settings.horizon)
    return _Found(body, arrays, modes, forecast, deviation, critical)


def _factored(job: _Job) -> tuple[gppca.Factoring, gppca.Gppca, bool]:
    """A table's means are fitted only where BIC asks for them, because they would take a part of each slow factor."""
    observed, settings, fits = job.observed, job.settings, list[tuple[float, gppca.Factoring, gppca.Gppca, bool]]()
    count, series = observed.values.shape
    for centred in (True, False)[: 1 + (observed.used is None)]:
        factoring = gppca.Factoring(job.components(centred), observed.times, ORDERS[settings.kernel])
        rank = len(fits[0][2].ranges) if fits else job.rank(factoring.components, min(count - 2, KEPT))
        fit = factoring.shared(min(rank, factoring.components.scores.shape[1]))
        fits.append((fit.deviance + centred * series * np.log(count), factoring, fit, centred))
    _, factoring, fit, centred = min(fits, key=lambda found: found[0])
    if settings.covariance == "distinct":
        if rank > MAX_DISTINCT:
            raise UsageError(f"--covariance distinct takes {MAX_DISTINCT} factors at most. Give a lower --rank.")
        fit = factoring.distinct(fit)
    return factoring, fit, centred


def _gppca(job: _Job) -> _Found:
    observed, (factoring, fit, centred) = job.observed, _factored(job)
    count, critical = len(observed.times), t_critical(job.settings.level, observed.values.size)
    means, variances = factoring.factors(fit, np.r_[observed.times, job.future])
    first, weights = 0 if observed.used is None else count, factoring.components.row_weights(fit.loadings)
    level, loadings, residual, mean, variance = gppca.loadings_and_prediction(
        job.strips, weights, centred, job.shown, means, variances, slice(first, None)
    )
    design = np.c_[means, np.ones((len(means), int(centred)))]  # the loadings and the means are estimates too
    gram: Array = design[:count].T @ design[:count]
    leverage = row_variances(design[first:], np.linalg.pinv(gram))
    variance += fit.noise * leverage[:, None]
    shares = (means[:count] ** 2).sum(axis=0) / factoring.components.energy
    factors = [
        {"range": reach, "variance": fit.noise / nugget, "share": share}
        for reach, nugget, share in zip(fit.ranges, fit.nuggets, shares, strict=True)
    ]
    arrays = {"mean": observed.shaped(level), "factors": means, "factors_sd": np.sqrt(variances)}
    if not first:
        arrays |= {"reconstruction": mean[:count], "reconstruction_sd": np.sqrt(variance[:count])}
    body = plain({"rank": len(factors), "factors": factors, "noise_variance": fit.noise, "centred": centred})
    noise = np.maximum(residual, fit.noise)  # the factors leave more of some series than of others
    forecast, deviation = mean[count - first :], np.sqrt(variance[count - first :] + noise)
    return _Found(body, {name: (one, "") for name, one in arrays.items()}, loadings, forecast, deviation, critical)


def _gppca_with_gaps(job: _Job, missing: Array) -> _Found:
    """The noise is then known from the values that are present, not from the smooth ones that were filled in."""
    times, values = job.observed.times, job.observed.values.copy()
    for column, gaps in zip(values.T, missing.T, strict=True):
        column[gaps] = np.interp(times[gaps], times[~gaps], column[~gaps])
    job = replace(job, observed=replace(job.observed, values=values))
    draws = np.random.default_rng(0).normal(size=missing.sum())
    for _ in range(FILLINGS):
        found = _gppca(job)
        values[missing] = found.arrays["reconstruction"][0][missing] + np.sqrt(found.body["noise_variance"]) * draws
    return found


def _decomposed(job: _Job) -> tuple[Record, dict[str, bytes]]:
    observed, settings = job.observed, job.settings
    if settings.horizon * observed.values.shape[1] > MAX_FORECAST_VALUES:
        raise UsageError(f"--horizon can be {MAX_FORECAST_VALUES // observed.values.shape[1]} at most for these data.")
    missing = np.isnan(observed.values) if observed.used is None else np.zeros((1, 1), bool)
    if settings.method == "dmd":
        job = replace(job, observed=(observed := observed.rows(missing.sum(axis=1) == 0)))
        found = _dmd(job)
    else:
        found = _gppca_with_gaps(job, missing) if missing.any() else _gppca(job)
    series = np.arange(observed.values.shape[1])
    if len(series) > LISTED_SERIES:  # those where the first modes are strongest
        series = np.unique(np.abs(found.modes[:EXAMPLES]).argmax(axis=1))
    estimate, half = found.forecast[:, series], found.critical * found.deviation[:, series]
    forecast = {
        "series": [observed.name(one) for one in series.tolist()],
        "time": job.future,
        **_interval(estimate, half, ""),  # type: ignore[arg-type]
        "past": {"time": observed.times[-RECENT:], "values": observed.values[-RECENT:, series]},
    }
    by_series = {"modes": found.modes, "forecast": found.forecast, "forecast_sd": found.deviation}
    arrays = found.arrays | {name: (observed.shaped(one), "") for name, one in by_series.items()}
    arrays |= {"time": (observed.times, observed.unit), "forecast_time": (job.future, observed.unit)}
    head = {"method": settings.method, "level": settings.level, "time_unit": observed.unit}
    return head | found.body | {"forecast": plain(forecast), "warnings": []}, {DECOMPOSITION: arrays_hdf5(arrays)}


def run(source: Path | Array, settings: DecomposeSettings, progress: Progress) -> DecomposeResult:
    recorded = settings.record(Latent, Scales, Selection)
    if table := observe_table(source, settings):
        body, files = _decomposed(_Job(table, settings))
        identity = file_identity(source if isinstance(source, Path) else None)
        return DecomposeResult.of(stamped("decompose", body, identity, recorded)).attaching(files)
    shared = {name: value for name, value in settings if name in AnalysisSettings.model_fields}
    with opened(source, AnalysisSettings.model_construct(**shared), progress) as pipeline:

        def reduce(strips: Strips, centred: bool, rank: int | None) -> Components:
            pipeline.progress("decompose", 0)
            key = centred, len(strips.values) > MAX_GRAM and rank
            stage = pipeline.load.then(
                "components", Components, key, lambda: principal_components(strips, centred, rank)
            )
            return stage.value

        body, files = _decomposed(_Job(observe_video(pipeline), settings, reduce))
        record = result_record("decompose", body, pipeline, recorded, ("load", "components"))
    return DecomposeResult.of(record).attaching(files)
