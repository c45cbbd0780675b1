"""How the image changes in each cell of a grid over the frame, with no model.

One band of q is turned back into small images g(x, t). Products of those, summed within a cell, give the cell's own
autocovariance and velocity. A few short runs of frames are enough, and their scatter gives the errors.
"""

from copy import replace

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.lengths import quick_length
from aiuq_cli.scattering.modes.grid import Grid
from aiuq_cli.scattering.modes.power import power_of, reciprocal, turns
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.scattering.recording.signal import Signal
from aiuq_cli.scattering.recording.stage import StagePath
from aiuq_cli.support.frozen import Frozen

CELLS = 12  # along each axis
RUNS = (6, 16)  # the fewest and the most
RUN_FRAMES = 6  # the fewest in a run
VALUES = 500_000  # pixels in all the small images together, unless the shortest runs need more
BAND = (0.4, 1.6)  # times its middle q; a narrower band would blur one cell into the next
REACH = (10, 120)  # the least and the most steps between modes at the band's end
QUICK = 34  # steps at which the band ends if the sample moves enough there, since a larger one costs more
DECAY = 0.35  # 1 − f from one frame of a run to the next: enough to measure, and too little for a phase to wrap
PERSISTENT = 2.2  # 2^α; diffusion gives under 2, because the band holds a range of rates
MAX_TRAVEL = 2 / CELLS  # of the frame, by a drift that is followed through a run


class Band(Frozen):
    """Whitened modes shaped (run, frame, mode), without the static image and as seen from the moving sample."""

    modes: Array
    grid: Grid
    lag: int  # frames from one of a run to the next
    memory: float  # f over an eighth of the video; the more is left, the less well the static image is known
    window: Array  # coarse
    shift: Array  # (x, y) of the sample under it in one lag, by a steady drift

    @property
    def q(self) -> Array:
        return np.sqrt(self.grid.ring_mean(self.grid.q2))

    def covariance(self, steps: int) -> Array:
        """Of each mode with itself so many frames of a run later, shaped (run, mode)."""
        parts = self.modes.view(np.float32)
        products = np.einsum("rtm,rtm->rm", parts[:, steps:], parts[:, : parts.shape[1] - steps])
        return (products[:, ::2] + products[:, 1::2]) / (parts.shape[1] - steps)

    @property
    def persistent(self) -> bool:
        """Whether log f falls faster than in proportion to the lag, as it does when particles keep their course."""
        first, second, fourth = (self.covariance(steps).sum() for steps in (1, 2, 4))
        return bool(first > second > 0 and fourth / second < (second / first) ** PERSISTENT)

    @property
    def rate_variance(self) -> float:
        """The squared relative spread of rates that would bend log f as it bends, beyond the band's own range of q.

        For a gamma distribution of rates, the reciprocal of the slope of −log f grows by that much in each lag.
        """
        first, second, fourth = (self.covariance(steps).sum() for steps in (1, 2, 4))
        if not first > second > fourth > 0:
            return 0.0
        growth, weights = (2 / np.log(second / fourth) - 1 / np.log(first / second)) / 1.5, self.ring_signal()
        return float(np.clip(growth - (weights @ self.q**4 / (weights @ self.q**2) ** 2 - 1), 0, 1))

    def ring_signal(self) -> Array:
        """Each ring's share of the covariance between neighbouring frames."""
        signal = (self.grid.ring_mean(self.covariance(1).mean(axis=0)) * self.grid.counts).clip(1e-30)
        return signal / signal.sum()


class Cells(Frozen):
    """Each is shaped (run, row, column). With C the autocovariance and k the band's lag, noise cancels in all."""

    kept: Array  # C(k)
    lost: Array  # C(k) − C(2k)
    pull: Array  # complex, x + iy: ⟨g(t) ∇g(t + k) − g(t + k) ∇g(t)⟩ / 2
    stiffness: Array  # ⟨∇g(t) · ∇g(t + k)⟩ / 2; a small shift is pull / stiffness
    extent: tuple[float, float]  # the width and the height that the cells cover, in pixel widths


def _rings_between(grid: Grid, first: int, stop: int) -> Grid:
    modes, ends = slice(grid.starts[first], grid.starts[stop]), slice(first, stop + 1)
    picked = {name: getattr(grid, name)[modes] for name in ("qx", "qy", "row", "column")}
    return replace(grid, **picked, starts=grid.starts[ends] - modes.start, edges=grid.edges[ends])


def _middle_ring(spectrum: Spectrum, signal: Signal, decay: Array) -> tuple[int, float]:
    """The middle of the moving variance, or a lower ring if that is too fast, and the q where whole rings end."""
    grid = spectrum.grid
    whole = np.pi / 2 * np.diff(grid.edges**2) / np.prod(grid.steps)
    thinned = np.flatnonzero((grid.counts < 0.7 * whole) & (whole > 50))
    end = min(grid.edges[thinned[0] if len(thinned) else -1], REACH[1] * spectrum.spacing)
    least, most = np.searchsorted(signal.q, np.array([REACH[0] * spectrum.spacing, end]) / BAND[1])
    too_fast = np.flatnonzero(decay[:, 0] > 1.5 * DECAY)
    middle = min(signal.middle(np.arange(len(signal.q))), too_fast[0] if len(too_fast) else most)
    soon = decay[:, signal.lags <= len(spectrum.modes) / (RUNS[1] * RUN_FRAMES)].max(axis=1, initial=0) > DECAY / 2
    middle = min([middle, *np.flatnonzero(soon & (signal.q * BAND[1] > 0.9 * QUICK * spectrum.spacing))[:1]])
    return int(min(max(middle, least), most, len(signal.q) - 1)), float(end)


def _runs(usable: Array, lag: int, length: int) -> Array:
    """Frames shaped (run, frame), spread over the video. No two runs share a step."""
    span = lag * (length - 1)
    starts = np.array([start for part in stretches(usable, False) for start in part[:-span:span]], int)
    chosen = np.linspace(0, len(starts) - 1, min(len(starts), RUNS[1])).round().astype(int)
    return starts[chosen, None] + lag * np.arange(length)


def choose_band(spectrum: Spectrum, signal: Signal, stage: StagePath, usable: Array, gain: Array) -> Band | None:
    """None if the video is too short, or too broken."""
    noise = 2 * spectrum.appearance.noise
    rise = (signal.structure - np.minimum(noise, 0.9 * signal.structure[:, :1])).clip(1e-30)
    lasting = 2 * signal.moving / np.diff(spectrum.grid.edges**2)
    decay = rise / (rise[:, :1] + lasting[:, None]) * (lasting[:, None] > 0)
    middle, end = _middle_ring(spectrum, signal, decay)
    low, high = BAND[0] * signal.q[middle], min(BAND[1] * signal.q[middle], end)
    first, stop = np.searchsorted(signal.q, (low, high))
    if stop - first < 3:
        return None
    side, speed = 2 * np.pi / spectrum.spacing, np.hypot(*stage.velocity) * stage.is_followed
    lags = signal.lags[(decay[middle] <= DECAY) & (speed * signal.lags * RUN_FRAMES <= MAX_TRAVEL * side)]
    lag = next((int(k) for k in lags[::-1] if len(_runs(usable, k, RUN_FRAMES)) >= 2 * RUNS[0]), 1)
    affordable = VALUES / RUNS[1] / (4 * high**2 / np.prod(spectrum.grid.steps))
    length = min(affordable, usable.sum() / RUNS[1] / lag + 1, MAX_TRAVEL * side / (speed * lag + 1e-9))
    frames = _runs(usable, lag, max(RUN_FRAMES, int(length)))
    if len(frames) < 2 * RUNS[0]:
        frames = _runs(usable, lag, RUN_FRAMES)
    if len(frames) < RUNS[0]:
        return None

    grid = _rings_between(spectrum.grid, first, stop)
    modes = spectrum.modes[frames, spectrum.grid.starts[first] : spectrum.grid.starts[stop]]
    modes *= (1 / gain[frames, None]).astype(np.float32)
    modes -= modes.mean(axis=(0, 1))
    taper = np.sin(np.pi * np.clip((np.sqrt(grid.q2) - low) / (high - low), 0, 1))
    whitening = np.sqrt(reciprocal(grid.ring_mean(power_of(modes[:, ::3]).mean(axis=(0, 1), dtype=float))))
    modes *= (taper * grid.per_mode(whitening)).astype(np.float32)
    if stage.is_followed:
        steps = stage.steps if stage.unsteady else np.tile(stage.followed_velocity, (len(usable), 1))
        path = np.pad(steps, ((1, 0), (0, 0))).cumsum(axis=0)[frames]
        modes *= turns((path - path.mean(axis=1, keepdims=True)) @ np.array([grid.qx, grid.qy]))
    memory = float(1 - decay[middle, signal.lags <= len(usable) / 8].max(initial=0))
    return Band(modes, grid, lag, memory, spectrum.window, lag * stage.velocity * stage.is_followed)


def measure_cells(band: Band) -> Cells:
    grid, (step_x, step_y) = band.grid, band.grid.steps
    row, column = np.round(grid.qy / step_y).astype(int), np.round(grid.qx / step_x).astype(int)
    sizes = [quick_length(2 * int(abs(index).max()) // CELLS + 1, (2, 3, 5)) for index in (row, column)]
    shape, on_axis = (CELLS * sizes[0], CELLS * sizes[1]), np.flatnonzero(column == 0)
    factors = np.array([np.ones_like(grid.qx), 1j * grid.qx, 1j * grid.qy], np.complex64)[:, None]
    plane = np.zeros((3, band.modes.shape[1], shape[0], shape[1] // 2 + 1), np.complex64)

    def products(first: Array, second: Array) -> Array:
        return np.einsum("tyx,tyx->yx", first, second) / len(first)

    sums = []
    for run in band.modes:
        plane[..., row, column] = values = factors * run
        plane[..., -row[on_axis], 0] = values[..., on_axis].conj()
        image, *slopes = np.fft.irfft2(plane, shape, norm="ortho")
        step, change = image[1:] - image[:-1], image[2:] - image[:-2]
        lost = products(change, change) / 2 - (products(step[1:], step[1:]) + products(step[:-1], step[:-1])) / 4
        pulls = [(products(image[:-1], slope[1:]) - products(image[1:], slope[:-1])) / 2 for slope in slopes]
        stiffness = sum(products(slope[1:], slope[:-1]) for slope in slopes) / 2
        sums.append([products(image[1:], image[:-1]), lost, *pulls, stiffness])
    by_cell = np.array(sums).reshape(len(sums), 5, CELLS, sizes[0], -1).sum(axis=3, dtype=float)
    kept, lost, along_x, along_y, stiffness = by_cell.reshape(-1, 5, CELLS, CELLS, sizes[1]).sum(axis=4).swapaxes(0, 1)
    return Cells(kept, lost, along_x + 1j * along_y, stiffness, (2 * np.pi / step_x, 2 * np.pi / step_y))
