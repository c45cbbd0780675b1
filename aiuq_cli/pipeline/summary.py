"""Estimates and intervals in the user's units."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds, Uncertainty
from aiuq_cli.results.curves import Curve, Msd
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice

EVERY_LAG = 100  # the MSD is given at every lag up to this, and then at lags that grow by 5 %
SUPPORTED = 0.25  # the largest half-width of log MSD at a lag that the data support


def exponentiated(bounds: Bounds) -> Band:
    """An open lower bound of a logarithm stays open, and does not become zero."""
    with np.errstate(over="ignore"):
        return Band(*(np.where(np.isfinite(value), np.exp(value), np.nan) for value in bounds))


def local_exponent(log_msd: Callable[[Array, Array], Array], theta: Array, lags: Array) -> Array:
    """d log MSD / d log t, by a central difference."""
    return (log_msd(theta, lags * np.exp(0.01)) - log_msd(theta, lags * np.exp(-0.01))) / 0.02


class Summary(Frozen):
    model: Model
    uncertainty: Uncertainty
    scale: Scale
    frames: int

    @cached_property
    def lags(self) -> Array:
        """In frames."""
        later = EVERY_LAG * 1.05 ** np.arange(1, 200)
        lags = np.r_[np.arange(1.0, EVERY_LAG + 1), later.round()]
        return lags[lags < self.frames]

    def log_msd(self, theta: Array, lags: Array | None = None, axis: int | None = None) -> Array:
        model, lags = self.model, self.lags if lags is None else lags
        values = model.values(theta)
        msd = model.axes.msds(lags, values)[axis] if model.axes and axis is not None else model.msd(lags, values)
        with np.errstate(all="ignore"):
            return np.log(msd * self.scale.length**2)

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        """D comes before sigma2, of which it is a multiple, since D is what people quote."""
        model, scale = self.model, self.scale
        rows, offsets = scale.conversion(model)
        shown = model.reported
        bounds = np.array(self.uncertainty.parameters(rows, shown)) + offsets[shown]
        found = {}
        for parameter, column in zip(model.parameters[shown], bounds.T, strict=True):
            ends = exponentiated(Bounds(*column)) if parameter.kind.logarithmic else column * parameter.kind.factor
            found[parameter.name] = Estimate.of(map(float, ends), parameter.unit(scale.length_unit, scale.time_unit))
        for derived in model.derived:
            source, dimensions = found[derived.source], 1 if model.axes else 2
            estimate, lower, upper = (end and derived.convert(end, scale.time, dimensions) for end in source[:3])
            found[derived.name] = Estimate(estimate, lower, upper, source.unit * derived.keeps_unit)
        return {derived.name: found[derived.name] for derived in model.derived if derived.keeps_unit} | found

    @cached_property
    def msd_bounds(self) -> Bounds:
        _ = self.parameters  # whose profiles widen the band
        return self.uncertainty.curve(self.log_msd)

    @property
    def best_lag(self) -> int:
        """The place among `lags` where the MSD is best known."""
        return int(np.argmin(np.nan_to_num(self.msd_bounds.upper - self.msd_bounds.lower, nan=np.inf).round(6)))

    @cached_property
    def supported(self) -> slice:
        """The run of lags, around the best one, at which the band is narrow. A formula holds at every lag."""
        if self.model.roughness is None:
            return slice(0, len(self.lags))
        width = self.msd_bounds.upper - self.msd_bounds.lower
        wide = np.flatnonzero(
            ~(width <= max(2 * SUPPORTED, 1.5 * width[self.best_lag])) | (self.lags > self.frames / 2)
        )
        return slice(wide[wide < self.best_lag].max(initial=-1) + 1, wide[wide > self.best_lag].min(initial=len(width)))

    def _curve(self, bounds: Bounds) -> dict[str, Any]:
        """The fields of a curve of the MSD, from the bounds of its logarithm."""
        units = {"unit": f"{self.scale.length_unit}^2", "lag_unit": self.scale.time_unit}
        return {"lag": self.lags * self.scale.time, **exponentiated(bounds)._asdict(), **units}

    @cached_property
    def msd(self) -> Msd:
        return Msd(
            **self._curve(self.msd_bounds),
            supported=self.lags[self.supported][[0, -1]] * self.scale.time,
            exponent=Band(*self.uncertainty.curve(partial(local_exponent, self.log_msd, lags=self.lags))),
        )

    def axis_msds(self) -> dict[str, Curve]:
        return {
            f"msd{suffix}": Curve(**self._curve(self.uncertainty.curve(partial(self.log_msd, axis=axis))))
            for axis, suffix in enumerate(self.model.axes.suffixes if self.model.axes else ())
        }

    def notices(self) -> list[Notice]:
        return undetermined({name: self.parameters[name] for name in self.model.names if name in self.parameters})


def undetermined(parameters: Mapping[str, Estimate]) -> list[Notice]:
    lost = [name for name, estimate in parameters.items() if None in estimate]
    message = (
        f"The data do not determine {' or '.join(lost)}; fit a simpler model, give --exposure, or record for longer"
        " or faster so that the video spans the time scale in question."
    )
    return [Notice("unidentified", message)] if lost else []
