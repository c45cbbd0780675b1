"""Estimates and intervals in the user's units, as the plain data of a result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds, Uncertainty
from aiuq_cli.pipeline.record import Record
from aiuq_cli.support.notices import Notice

EVERY_LAG = 100  # the MSD is given at every lag up to this, and then at lags that grow by 5 %
SUPPORTED = 0.25  # the largest half-width of log MSD at a lag that the data support


def plain(value: Any) -> Any:
    """JSON data, with null for whatever is not finite."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.10g}") if math.isfinite(value) else None
    return value


def exponentiated(bounds: Bounds) -> Record:
    """An open lower bound of a logarithm stays open, and does not become zero."""
    with np.errstate(over="ignore"):
        return {name: np.where(np.isfinite(value), np.exp(value), np.nan) for name, value in bounds._asdict().items()}


@dataclass(frozen=True)
class Summary:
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

    def exponent(self, theta: Array) -> Array:
        """d log MSD / d log t."""
        return (self.log_msd(theta, self.lags * np.exp(0.01)) - self.log_msd(theta, self.lags * np.exp(-0.01))) / 0.02

    @cached_property
    def parameters(self) -> dict[str, Record]:
        model, scale = self.model, self.scale
        rows, offsets = scale.conversion(model)
        shown = slice(0 if model.roughness is None else len(rows) - ("angle" in model.names), None)
        bounds = np.array(self.uncertainty.parameters(rows, shown)) + offsets[shown]
        found: dict[str, Record] = {}
        for parameter, column in zip(model.parameters[shown], bounds.T, strict=True):
            kind, entry = parameter.kind, Bounds(*column)
            values = exponentiated(entry) if kind.logarithmic else Bounds(*column * kind.factor)._asdict()
            found[parameter.name] = plain(values) | {"unit": parameter.unit(scale.length_unit, scale.time_unit)}
        for derived in model.derived:
            source, dimensions = found[derived.source], 1 if model.axes else 2
            values = {
                end: source[end] and derived.convert(source[end], scale.time, dimensions) for end in Bounds._fields
            }
            found[derived.name] = plain(values) | {"unit": source["unit"] * derived.keeps_unit}
        return found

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

    def curves(self) -> Record:
        scale, lags = self.scale, self.lags * self.scale.time
        units = {"unit": f"{scale.length_unit}^2", "lag_unit": scale.time_unit}
        msd = {"lag": lags, **exponentiated(self.msd_bounds), **units, "supported": lags[self.supported][[0, -1]]}
        found = {"msd": msd | {"exponent": self.uncertainty.curve(self.exponent)._asdict()}}
        for axis, suffix in enumerate(self.model.axes.suffixes if self.model.axes else ()):
            along = self.uncertainty.curve(lambda theta, axis=axis: self.log_msd(theta, axis=axis))  # type: ignore[misc]
            found[f"msd{suffix}"] = {"lag": lags, **exponentiated(along), **units}
        return plain(found)

    def notices(self) -> Iterator[Notice]:
        fitted = (name for name in self.model.names if name in self.parameters)
        if lost := [name for name in fitted if None in self.parameters[name].values()]:
            yield Notice(
                "unidentified",
                f"The data do not bound {' or '.join(lost)}; fit a simpler model, give --exposure, or record for longer"
                " or faster so that the video spans the time scale in question.",
            )
