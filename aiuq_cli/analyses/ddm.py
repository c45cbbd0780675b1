"""`aiuq ddm`: the classical quantities, as tables and as one HDF5 file. Each ring gets its own A, B and exponential."""

import io
from functools import cached_property

import numpy as np

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.hdf5 import arrays_hdf5
from aiuq_cli.pipeline.provenance import result_record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results import ddm
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import plain
from aiuq_cli.scattering.baselines.classical import RingFits, Series, Structure, fit_each_ring
from aiuq_cli.scattering.baselines.rate_errors import half_widths, median_rate, period_pulls
from aiuq_cli.scattering.baselines.two_time import two_time
from aiuq_cli.scattering.recording.stage import Following
from aiuq_cli.settings.estimation import Method
from aiuq_cli.settings.schema import Classical, DdmSettings
from aiuq_cli.settings.video import Scales, Selection
from aiuq_cli.support.errors import FitError
from aiuq_cli.support.frozen import Frozen

type Arrays = dict[str, tuple[Array, str]]  # of the HDF5 file, each with its unit

POWER = "counts^2"


def _matrix_csv(corner: str, across: Array, down: Array, values: Array) -> bytes:
    """`values` are shaped (across, down)."""
    text = io.BytesIO()
    header = ",".join([corner, *(f"{value:.6g}" for value in across)])
    np.savetxt(text, np.c_[down, values.T], fmt="%.7g", delimiter=",", header=header, comments="")
    return text.getvalue()


class _Rings(Frozen):
    """The classical analysis of some modes: of whole rings, or of one sector of them."""

    pipeline: Pipeline
    series: Series
    core: Array  # which rings hold most of the signal
    level: float

    @cached_property
    def structure(self) -> Structure:
        return self.series.structure_function(self.pipeline.threads)

    @cached_property
    def fits(self) -> RingFits:
        return fit_each_ring(self.structure, slice(None), MODELS["bm"], optimised=True)

    @cached_property
    def rates(self) -> Array:
        """For each frame."""
        return self.fits.rates(self.structure.q, len(self.structure.lags))

    @cached_property
    def pulls(self) -> Array:
        return period_pulls(self.series, self.structure, self.fits, self.rates, self.pipeline.threads)

    @property
    def isf(self) -> Array:
        return 1 - (self.structure.values - self.fits.noise[:, None]) / self.fits.amplitude[:, None]

    def _diffusivity(self, rates: Array) -> Array:
        return rates / self.structure.q**2 * self.pipeline.scale.length**2 / self.pipeline.scale.time

    @property
    def diffusivity(self) -> Band:
        half = half_widths(self.pulls, self.level)
        with np.errstate(over="ignore"):
            return Band(*self._diffusivity(self.rates) * np.exp([np.zeros(len(half)), -half, half]))

    @property
    def _counted(self) -> Array:
        return self.core & np.isfinite(self.rates)

    def median(self, unit: str) -> Estimate:
        if not (counted := self._counted).any():
            return Estimate(None, None, None, unit)
        return Estimate.of(median_rate(self._diffusivity(self.rates)[counted], self.pulls[counted], self.level), unit)

    @property
    def initial_median(self) -> float | None:
        """D from the fall of f between the first two lags, in the rings where f is still above 1/e at the second."""
        first, second = self.isf[:, :2].T
        kept = self._counted & (np.minimum(first, second) > np.exp(-1))
        with np.errstate(all="ignore"):
            return float(np.median(self._diffusivity(np.log(first / second))[kept])) if kept.any() else None


def _sectors(whole: _Rings, count: int, unit: str) -> tuple[ddm.Sectors, Arrays]:
    """Sector k is centred on the direction k × 180° / count of q. A ring that has no mode in it is NaN there."""
    structures, medians = np.full((count, *whole.structure.values.shape), np.nan), []
    for sector in range(count):
        whole.pipeline.progress("sectors", sector / count)
        series, rings = whole.series.sector(sector, count)
        part = _Rings(whole.pipeline, series, whole.core[rings], whole.level)
        medians.append(part.median(unit) if len(rings) else Estimate(None, None, None, unit))
        structures[sector, rings] = part.structure.values if len(rings) else np.nan
    angles = 180 / count * np.arange(count)
    arrays = {"sector_angle": (angles, "deg"), "sector_structure_function": (structures, POWER)}
    return ddm.Sectors(angle=angles, diffusivity=Band.of(medians)), arrays


def _two_time(whole: _Rings) -> tuple[ddm.TwoTime, Arrays]:
    scale, first = whole.pipeline.scale, whole.pipeline.load.value.start
    if not (found := two_time(whole.series, whole.structure, whole.fits, whole.rates)):
        raise FitError("No q shows a decay within the video, so there is no two-time map. Record for longer.")
    summary = ddm.TwoTime(
        q=found.q / scale.length,
        lag=found.lags * scale.time,
        variance=found.variance,
        time=(first + found.periods) * scale.time,
        half_life=found.half_lives * scale.time,
    )
    return summary, {
        "time": ((first + found.frames) * scale.time, scale.time_unit),
        "two_time": (found.correlation, ""),
    }


@on_video
def run(pipeline: Pipeline, settings: DdmSettings) -> ddm.DdmResult:
    scale, spectrum = pipeline.scale, pipeline.transform(pipeline.framing(not settings.raw, everything=True)).value
    survey = pipeline.surveys.plain(spectrum, Following.NOTHING if settings.raw else Following.DRIFT)
    pipeline.progress("structure function", 0)
    rings, length, time = range(*survey.signal.named_span(pipeline.q_range)), scale.length_unit, scale.time_unit
    series = Series.of(spectrum, survey.uncorrected() if settings.raw else survey, rings)
    whole, unit = _Rings(pipeline, series, np.array(rings) < survey.signal.core, settings.level), f"{length}^2/{time}"
    q, lags, values = whole.structure.q / scale.length, whole.structure.lags * scale.time, whole.structure.values
    arrays = {
        "q": (q, f"1/{length}"),
        "modes": (whole.structure.modes, ""),
        "amplitude": (whole.fits.amplitude, POWER),
        "noise": (whole.fits.noise, POWER),
        "rate": (whole.rates / scale.time, f"1/{time}"),
        "diffusivity": (whole.diffusivity.estimate, unit),
        "diffusivity_lower": (whole.diffusivity.lower, unit),
        "diffusivity_upper": (whole.diffusivity.upper, unit),
    }
    classical = {name: column for name, (column, _) in arrays.items()} | {
        "q_unit": f"1/{length}",
        "median_diffusivity": whole.median(unit),
        "initial_diffusivity": whole.initial_median,
    }
    body = {"level": settings.level, "classical": classical, "warnings": pipeline.notices(survey, not settings.raw)}
    arrays |= {"lag": (lags, time), "structure_function": (values, POWER), "isf": (whole.isf, "")}
    corner = f"lag_{time} \\ q_per_{length}"
    files = {f"{name}.csv": _matrix_csv(corner, q, lags, arrays[name][0]) for name in ("structure_function", "isf")}
    if settings.sectors:
        body["sectors"], more = _sectors(whole, settings.sectors, unit)
        arrays |= more
    if settings.two_time:
        body["two_time"], more = _two_time(whole)
        arrays, times = arrays | more, more["time"][0]
        files["two_time.csv"] = _matrix_csv(f"time_{time}", times, times, more["two_time"][0])
    recorded = settings.record(Classical, Method, Scales, Selection)
    result = ddm.DdmResult.of(result_record("ddm", plain(body), pipeline, recorded, ("load", "transform")))
    return result.attaching(files | {ddm.ARRAYS: arrays_hdf5(arrays)})
