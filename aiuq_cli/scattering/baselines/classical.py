"""Classical DDM: the structure function D(q, t) = A(q) (1 − f(q, t)) + B, and least squares ring by ring."""

from copy import replace

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.complex_step import STEP
from aiuq_cli.numerics.scoring import Point, maximise
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.numerics.uncertainty import GaussianUncertainty
from aiuq_cli.scattering.estimate.start import guess_parameters
from aiuq_cli.scattering.likelihood.wavevectors import Wavevectors, rough_decay
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.scattering.recording.survey import Survey
from aiuq_cli.support.frozen import Frozen

CHUNK_VALUES = 64_000  # modes × times in one transform, so that it stays in the processor's cache
FITTED_LAGS = 60
PRECISION = 1e-3  # of D(q, t), as a share of its largest value; it sets the units in which a ring's fit converges


class Structure(Frozen):
    q: Array
    modes: Array
    lags: Array
    values: Array  # (ring, lag)
    power: Array  # the mean of |mode|², with any static image


class Series(Frozen):
    """Some rings' modes over time, corrected for the lamp's flicker and for a steady drift."""

    spectrum: Spectrum
    rings: list[Array]  # the places of each one's modes in the spectrum
    runs: list[range]  # of frames that no gap separates
    weights: Array  # (frame, 1)
    turn: Array  # the phase that the drift adds to each mode in a frame

    @classmethod
    def of(cls, spectrum: Spectrum, survey: Survey, rings: range | None = None) -> Series:
        survey.frames.require_even("Classical DDM")
        grid, velocity = spectrum.grid, survey.stage.followed_velocity
        return cls(
            spectrum,
            [np.arange(*grid.starts[ring : ring + 2]) for ring in rings or range(len(grid.counts))],
            stretches(survey.frames.usable, differenced=False),
            (1 / survey.light.gain[:, None]).astype(np.float32),
            velocity[0] * grid.qx + velocity[1] * grid.qy,
        )

    def sector(self, number: int, count: int) -> tuple[Series, Array]:
        """The modes whose q is nearest to the direction number × π / count, and which rings have any."""
        inside = np.round(self.spectrum.grid.direction * count / np.pi) % count == number
        pieces = [modes[inside[modes]] for modes in self.rings]
        kept = np.flatnonzero(list(map(len, pieces)))
        return replace(self, rings=[pieces[ring] for ring in kept]), kept

    def _centred(self, run: range, modes: Array) -> tuple[Array, Array]:
        """The modes less their means, shaped (frame, mode), and those means."""
        frames, adjacent = slice(run.start, run.stop), modes[-1] - modes[0] == len(modes) - 1
        columns: slice | Array = slice(modes[0], modes[-1] + 1) if adjacent else modes
        values: Array = self.spectrum.modes[frames, columns]
        values = np.multiply(values, self.weights[frames], order="C")
        mean = values.mean(axis=0)
        values -= mean
        if (turn := self.turn[modes]).any():
            values *= np.exp(1j * np.outer(np.arange(len(run)), turn))
        return values, mean

    def values(self, run: range, modes: Array) -> Array:
        """Shaped (frame, mode), without the static image."""
        return self._centred(run, modes)[0]

    def _lagged_squares(self, run: range, modes: Array) -> tuple[Array, float]:
        """Σ |x(t + lag) − x(t)|² at every lag, by FFT, and Σ |x|²."""
        from aiuq_cli.numerics.fftw import pyfftw

        length, size = len(run), pyfftw.next_fast_len(2 * len(run))
        width = min(max(1, CHUNK_VALUES // size), len(modes))
        series, spectra = (pyfftw.zeros_aligned((width, size), np.complex64) for _ in range(2))
        plan = pyfftw.FFTW(series, spectra, axes=(1,), flags=("FFTW_ESTIMATE",))
        spectral, squares, static = np.zeros(2 * size), np.zeros(length), 0.0
        for first in range(0, len(modes), width):
            values, mean = self._centred(run, modes[first : first + width])
            static += length * np.vdot(mean, mean).real
            series[: values.shape[1], :length] = values.T
            plan.execute()
            parts = spectra[: values.shape[1]].view(np.float32)
            spectral += np.einsum("mt,mt->t", parts, parts)
            squares += np.einsum("tm,tm->t", values.view(np.float32), values.view(np.float32))
        power: Array = spectral[::2] + spectral[1::2]
        products = np.fft.ifft(power).real[:length]
        return (squares + squares[::-1]).cumsum()[::-1] - 2 * products, squares.sum() + static

    def structure_function(self, threads: int = 1) -> Structure:
        """The mean of |x(t + lag) − x(t)|² over each ring, and over pairs of frames that no gap separates."""
        longest, counts = max(map(len, self.runs)), np.array(list(map(len, self.rings)))
        sums, power = np.zeros((len(counts), longest)), np.zeros(len(counts))

        def add(ring: int) -> None:
            for run in self.runs:
                lagged, total = self._lagged_squares(run, self.rings[ring])
                sums[ring, : len(lagged)] += lagged
                power[ring] += total

        for _ in threaded_map(add, range(len(counts)), threads):
            pass
        pairs = sum((len(run) - np.arange(longest)).clip(0) for run in self.runs) * counts[:, None]
        q2 = self.spectrum.grid.q2
        q = np.sqrt([q2[modes].mean() for modes in self.rings])
        return Structure(q, counts, np.arange(1, longest), (sums / pairs)[:, 1:], power / pairs[:, 0])


def structure_function(spectrum: Spectrum, survey: Survey, threads: int = 1) -> Structure:
    """Of every ring."""
    return Series.of(spectrum, survey).structure_function(threads)


def fitted_lags(lags: Array) -> Array:
    """The places of lags that are even in their logarithm, up to half the video."""
    wanted = np.geomspace(1, max(lags[-1] // 2, 4), FITTED_LAGS).round()
    return np.unique(np.searchsorted(lags, wanted).clip(max=len(lags) - 1))


class RingFits(Frozen):
    theta: Array  # (ring, parameter)
    amplitude: Array
    noise: Array

    def rates(self, q: Array, longest_lag: float) -> Array:
        """For the model bm; NaN where the decay is too fast, too slow or too faint to be measured."""
        rate = np.exp(self.theta[:, 0]) * q**2 / 4
        return np.where(
            (rate < 3) & (rate * longest_lag > 0.5) & (self.amplitude > 0.2 * np.abs(self.noise)), rate, np.nan
        )

    def average(self, level: float) -> GaussianUncertainty:
        """The mean over rings, in fitted form, with the standard error of that mean."""
        rings = len(self.theta)
        covariance = np.atleast_2d(np.cov(self.theta.T)) / rings
        return GaussianUncertainty(self.theta.mean(axis=0), covariance, t_critical(level, max(rings - 1, 2)))


def fit_each_ring(structure: Structure, rings: slice, model: Model, optimised: bool) -> RingFits:
    """Least squares for all rings at once, on log-spaced lags up to half the video.

    Unless A and B are `optimised`, B is the level of the highest ring and A comes from the power.
    """
    at = fitted_lags(structure.lags)
    lags, q2, count = 1.0 * structure.lags[at], structure.q[rings] ** 2, len(model.parameters)
    measured: Array = structure.values[rings][:, at].clip(1e-30)
    noise = structure.values[-1, at].mean()
    amplitude = np.abs(2 * structure.power[rings] - noise) + 1e-30
    strong = np.sort(np.argsort(-amplitude * structure.modes[rings])[:12])
    theta = guess_parameters(model, q2[strong], lags, measured[strong], min(noise, 0.9 * measured[strong, 0].min()))
    scale, wavevectors = measured.max(axis=1), Wavevectors(q2, np.full(len(q2), 1e-9))
    x = np.c_[np.tile(theta, (len(q2), 1)), amplitude / scale, noise / scale]
    lower, upper = np.hstack([model.bounds, [[1e-6, -1], [1e6, 1]]])
    held = np.arange(count + 2) >= count + 2 * optimised

    @np.errstate(all="ignore")
    def evaluate(x: Array) -> Point:
        stepped = x.T[:, None, :, None] + 1j * STEP * np.eye(count + 2)[:, :, None, None]
        decay = rough_decay(model, model.values(stepped[:count]), wavevectors, lags)
        misfit = (stepped[-2] * decay + stepped[-1] - measured / scale[:, None]) / PRECISION
        residuals, slopes = misfit[0].real, misfit.imag.transpose(1, 0, 2) / STEP
        return Point(x, -(residuals**2).sum(axis=1) / 2, -np.matvec(slopes, residuals), slopes @ slopes.mT)

    x = maximise(evaluate, x, np.where(held, x, lower), np.where(held, x, upper), max_evaluations=40).point.x
    return RingFits(x[:, :count], x[:, -2] * scale, x[:, -1] * scale)
