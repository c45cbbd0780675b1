"""`aiuq groups`: the mean of each condition over its replicates, ratios to a control, and the trend with a dose.

A quantity that is always above zero is averaged as its logarithm, so its means are geometric and its contrasts are
ratios. Any other is averaged as it is, and its contrasts are differences.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.random_effects import Mean, group_means, holm, mean_of, straight_line
from aiuq_cli.pipeline.experiment import Measurement, read_experiment, value_key
from aiuq_cli.pipeline.record import Progress, file_identity, stamped
from aiuq_cli.results.curves import Curve, Moduli, interpolated
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.groups import GroupsResult, Trend
from aiuq_cli.results.part import Record, plain
from aiuq_cli.settings.base import Confidence
from aiuq_cli.settings.groups import Conditions, Contrast, GroupSettings
from aiuq_cli.settings.units import split_quantity
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice
from aiuq_cli.support.spelling import nearest

TREND_LEVELS = 3  # through two, any line fits
DECADES = 20.0  # doses that span this factor or more are a dilution series, and the trend is in their logarithm
LINE_POINTS = 50


class _Replicates(Frozen):
    """The independent units of one condition, on the scale on which they are averaged."""

    names: list[str]
    values: Array  # (replicate, column)
    variances: Array

    @classmethod
    def of(cls, rows: Sequence[Measurement], bands: Sequence[Band], logarithmic: bool) -> _Replicates:
        """The videos of one replicate are averaged first, with their own scatter."""
        ends = np.array(bands, float).reshape(len(rows), 3, -1)
        values, lower, upper = np.moveaxis(np.log(ends) if logarithmic else ends, 1, 0)
        critical = np.array([[NormalDist().inv_cdf((1 + row.level) / 2)] for row in rows])
        names, places = np.unique([row.replicate for row in rows], return_inverse=True)
        means = group_means(values, ((upper - lower) / (2 * critical)) ** 2, places)
        return cls(names.tolist(), means.value, means.variance)

    @property
    def mean(self) -> Mean:
        return mean_of(self.values, self.variances)

    def paired_with(self, control: _Replicates) -> Mean | None:
        """The mean difference, over the replicates that both have."""
        _, own, other = np.intersect1d(self.names, control.names, return_indices=True)
        differences = self.values[own] - control.values[other], self.variances[own] + control.variances[other]
        return mean_of(*differences) if len(own) else None


def _band(mean: Mean, level: float, logarithmic: bool) -> Band:
    with np.errstate(over="ignore"):
        return Band(*(np.exp(mean.bounds(level)) if logarithmic else mean.bounds(level)))


def _means(conditions: dict[str, _Replicates]) -> dict[str, Mean]:
    """Each condition has its own scatter. One that has a single replicate borrows that of the others."""
    every = list(conditions.values())
    condition = np.repeat(range(len(every)), [len(one.names) for one in every])
    pooled = group_means(
        np.vstack([one.values for one in every]), np.vstack([one.variances for one in every]), condition
    )
    return {
        name: one.mean if len(one.names) > 1 else Mean(pooled.value[place], pooled.variance[place], pooled.dof)
        for place, (name, one) in enumerate(conditions.items())
    }


def _contrasts(
    conditions: dict[str, _Replicates], control: str, settings: GroupSettings, estimate: Callable[[Mean], Estimate]
) -> Record:
    means, found = _means(conditions), {}
    for name in (name for name in conditions if name != control):
        paired = settings.paired and conditions[name].paired_with(conditions[control])
        if paired is None:
            raise UsageError(f"{name} and {control} share no {settings.within}, so they cannot be --paired.")
        found[name] = paired or means[name].minus(means[control])
    p_values = np.array([mean.p_value[0] for mean in found.values()])
    return {
        name: estimate(mean)._asdict() | {"p": adjusted, "p_unadjusted": p}
        for (name, mean), p, adjusted in zip(found.items(), p_values, holm(p_values), strict=True)
    }


def _doses(names: Sequence[str]) -> tuple[dict[str, float], str]:
    """The number of each condition and their unit, if all are numbers in one unit, as in 0, 5 mM and 10 mM."""
    try:
        numbers = {name: split_quantity(name) for name in names}
    except ValueError:
        return {}, ""
    units = {unit: name[len(name) - len(unit) :] for name, (number, unit) in numbers.items() if number}
    if len(units) != 1:
        return {}, ""
    return {name: number for name, (number, _) in numbers.items()}, next(iter(units.values()))


def _trend(conditions: dict[str, _Replicates], doses: dict[str, float], level: float, logarithmic: bool) -> Trend:
    x = np.concatenate([np.full(len(one.names), doses[name]) for name, one in conditions.items()])
    log_x = bool(0 < DECADES * x.min() <= x.max())
    scaled, every = np.log(x) if log_x else x, conditions.values()
    grid = np.linspace(scaled.min(), scaled.max(), LINE_POINTS)
    values, variances = np.vstack([one.values for one in every]), np.vstack([one.variances for one in every])
    slope, line = straight_line(scaled, values, variances, grid)
    return Trend(
        slope=_band(slope, level, False).estimates()[0],
        p=slope.p_value[0],
        log_x=log_x,
        x=np.exp(grid) if log_x else grid,
        line=_band(line, level, logarithmic),
    )


def _pooled_curves(rows: Sequence[Measurement], level: float) -> Record:
    """The mean MSD and moduli of one condition, over the lags and frequencies that all its videos support."""

    def pooled(curves: Sequence[tuple[Array, Band]], logarithmic: bool) -> tuple[Array, Band]:
        x = curves[0][0]
        x = x[(x >= max(own[0] for own, _ in curves)) & (x <= min(own[-1] for own, _ in curves))]
        bands = [interpolated(band, own, x, logarithmic) for own, band in curves]
        return x, _band(_Replicates.of(rows, bands, logarithmic).mean, level, logarithmic)

    found: Record = {}
    msds = [row.result.msd for row in rows if row.result and row.result.has_msd]
    if len(msds) == len(rows) and len({(msd.unit, msd.lag_unit) for msd in msds}) == 1:
        lag, band = pooled([(msd.lag[msd.supported_places], msd.band.at(msd.supported_places)) for msd in msds], True)
        found["msd"] = Curve(lag=lag, **band._asdict(), unit=msds[0].unit, lag_unit=msds[0].lag_unit)
    moduli = [row.result.moduli for row in rows if row.result and row.result.moduli]
    if len(moduli) == len(rows):
        omega, storage = pooled([(one.omega, one.storage) for one in moduli], False)
        loss = pooled([(one.omega, one.loss) for one in moduli], False)[1]
        found["moduli"] = Moduli(omega=omega, unit="Pa", omega_unit="rad/s", storage=storage, loss=loss)
    return found


def _notices(conditions: dict[str, _Replicates]) -> Iterator[Notice]:
    if lone := [name for name, one in conditions.items() if len(one.names) == 1]:
        consequence = (
            "no interval can be given" if len(lone) == len(conditions) else "the scatter of the others is assumed"
        )
        yield Notice(
            "no_replicates",
            f"There is only one replicate of {', '.join(lone)}, so {consequence}; record three or more of each.",
        )


def _control(names: Sequence[str], asked: str | None, by: str) -> str | None:
    found = [name for name in names if asked is not None and value_key(name) == value_key(asked)]
    if asked is not None and not found:
        raise UsageError(f"No usable video has the {by} {asked}. {nearest(asked, names)}")
    return next(iter(found), None)


def run(summary: Path, settings: GroupSettings, progress: Progress) -> GroupsResult:
    experiment, level = read_experiment(summary, settings), settings.level
    rows, unit = experiment.measurements, experiment.measurements[0].estimate.unit
    logarithmic = all(min(row.estimate.estimate or 0, row.estimate.lower or 0) > 0 for row in rows)
    members: dict[str, list[Measurement]] = {}
    for row in rows:
        members.setdefault(row.condition, []).append(row)
    control, (doses, dose_unit) = _control(list(members), settings.control, experiment.by), _doses(list(members))
    members = dict(sorted(members.items(), key=lambda item: doses.get(item[0], item[0] != control)))
    conditions = {
        name: _Replicates.of(own, [Band.of([row.estimate]) for row in own], logarithmic)
        for name, own in members.items()
    }

    def estimate(mean: Mean, unit: str = "" if logarithmic else unit) -> Estimate:
        return _band(mean, level, logarithmic).estimates(unit)[0]

    contrasts = _contrasts(conditions, control, settings, estimate) if control is not None else {}
    counts = {name: {"videos": len(members[name]), "replicates": len(one.names)} for name, one in conditions.items()}
    body = {
        "model": experiment.model,
        "level": level,
        "by": experiment.by,
        "quantity": experiment.of,
        "lag": experiment.lag,
        "control": control,
        "logarithmic": logarithmic,
        "groups": {name: estimate(mean, unit)._asdict() | counts[name] for name, mean in _means(conditions).items()},
        "ratios" if logarithmic else "differences": contrasts,
        "doses": doses,
        "dose_unit": dose_unit,
        "trend": _trend(conditions, doses, level, logarithmic) if len(set(doses.values())) >= TREND_LEVELS else None,
        "curves": {name: _pooled_curves(own, level) for name, own in members.items()},
        "members": [
            {"video": row.video, "condition": row.condition, "value": row.estimate}
            | {"replicate": row.replicate if settings.within else None}
            for row in rows
        ],
        "warnings": [*experiment.notices, *_notices(conditions)],
    }
    recorded = settings.record(Conditions, Contrast, Confidence)
    return GroupsResult.of(stamped("groups", plain(body), file_identity(summary), recorded))
