"""What a camera records of a scene, frame by frame."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.settings.scene import Scene
from aiuq_cli.simulation.motion import Paths, instants_of, make_paths
from aiuq_cli.simulation.processing import stored
from aiuq_cli.simulation.schedule import scheduled
from aiuq_cli.simulation.truth import Truth, truth_of
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.machine import available_cores

if TYPE_CHECKING:
    from aiuq_cli.simulation.lens import Lens

BAND_HEIGHT, BAND_PERIOD = 37.0, 5.7  # pixels and frames
BACKGROUND = 100.0
REACH = 5.5  # standard deviations, past which a spot is dark
STRIP = 64  # rows that are drawn at once, from the spots that reach them


def draw_spots(image: Array, where: Array, sizes: Array, peaks: Array) -> None:
    """Add Gaussian spots. Each is an outer product, so a strip of the image is one product of matrices."""
    height, width = image.shape
    reach = REACH * sizes
    seen = (
        (np.abs(peaks) > 0.01)
        & (np.abs(where.real - width / 2) < width / 2 + reach)
        & (np.abs(where.imag - height / 2) < height / 2 + reach)
    )
    where, reach = where[seen], reach[seen]
    sizes, peaks = sizes[seen].astype(np.float32), peaks[seen].astype(np.float32)

    def profiles(pixels: Array, centres: Array, sizes: Array) -> Array:
        distance = (pixels - centres.astype(np.float32)[:, None]) / sizes[:, None]
        return np.exp(-0.5 * np.minimum(distance * distance, np.float32(2 * REACH**2)))

    across = profiles(np.arange(width, dtype=np.float32), where.real, sizes) * peaks[:, None]
    for top in range(0, height, STRIP):
        rows = np.arange(top, min(top + STRIP, height), dtype=np.float32)
        near = (where.imag + reach > top) & (where.imag - reach < top + STRIP)
        image[top : top + STRIP] += profiles(rows, where.imag[near], sizes[near]).T @ across[near]


class Simulation(Frozen):
    scene: Scene
    truth: Truth
    paths: Paths
    background: Array
    sizes: Array  # of each moving particle's image
    stuck: tuple[Array, Array, Array]  # their places, sizes and peaks; in the background unless they shake
    lens: Lens | None

    @classmethod
    def of(cls, scene: Scene, truth: Truth | None = None) -> Simulation:
        """`truth` replaces the scene's model."""
        scene = scheduled(scene)
        truth, shape = truth or truth_of(scene), (scene.height or scene.size, scene.size)
        motion, optics = np.random.default_rng([scene.seed, 0]).spawn(2)
        paths = make_paths(scene, truth, shape, motion)
        y, x = (np.linspace(0, 1, side) for side in shape)
        patch = np.outer(*(np.cos(np.pi / 2 * (along - optics.uniform(0.25, 0.75))) ** 6 for along in (y, x)))
        background = (BACKGROUND * (1 + scene.uneven_light * patch)).astype(np.float32)
        stuck = optics.uniform(0, shape[1], scene.stuck) + 1j * optics.uniform(0, shape[0], scene.stuck)
        sizes = scene.spot_size * optics.lognormal(0, scene.size_spread, paths.positions.shape[2] + scene.stuck)
        spots = stuck, sizes[: scene.stuck], np.full(scene.stuck, scene.brightness)
        if not (scene.vibration or scene.jitter):
            draw_spots(background, *spots)
        lens = None
        if scene.na:
            from aiuq_cli.simulation.lens import Lens  # scipy is slow to import

            lens = Lens.of(scene, shape)
        return cls(scene, truth, paths, background, sizes[scene.stuck :], spots, lens)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scene.frames, *self.background.shape

    def exposed(self, index: int) -> Array:
        """The counts of a frame. Each has a generator of its own, so that threads do not change the video."""
        scene, where, rng = self.scene, self.paths.in_view(index), np.random.default_rng([self.scene.seed, 1, index])
        peak = scene.brightness * (1 - scene.bleaching) ** (index / (scene.frames - 1)) / len(where)
        peaks = np.full(where.shape, peak) if self.paths.focus is None else peak * self.paths.focus[index]
        light = self.background.copy()
        times = index + instants_of(self.truth.exposure)[:, None]
        shift = scene.vibration * np.sin(2 * np.pi * times / scene.vibration_period)
        if scene.jitter:
            shift = shift + complex(*rng.normal(0, scene.jitter, 2))
        if scene.vibration or scene.jitter:
            places, sizes, heights = (np.tile(one, (len(shift), 1)) for one in self.stuck)
            draw_spots(light, (places + shift).ravel(), sizes.ravel(), heights.ravel() / len(shift))
        self._draw(light, index, (where + shift).ravel(), np.tile(self.sizes, len(where)), peaks.ravel())
        if scene.bands:
            phase = np.arange(len(light))[:, None] / BAND_HEIGHT - index / BAND_PERIOD
            light *= 1 + scene.bands * np.sin(2 * np.pi * phase)
        if scene.flicker:
            light *= np.float32(1 + scene.flicker * rng.normal())
        counts = rng.standard_normal(light.shape, np.float32)
        counts *= np.float32(scene.noise)
        counts += rng.poisson(light.clip(0, 1e9)) if scene.shot_noise else light
        if scene.row_noise:
            counts += rng.normal(0, scene.row_noise, (len(counts), 1))
        return counts.clip(0, scene.saturation, out=counts)

    def _draw(self, light: Array, index: int, where: Array, sizes: Array, peaks: Array) -> None:
        """A particle is a Gaussian spot, which a lens then blurs according to its height."""
        if not self.lens or self.paths.heights is None:
            draw_spots(light, where, sizes, peaks)
            return

        def draw(canvas: Array, weights: Array) -> None:
            draw_spots(canvas, where + (len(canvas) - len(light)) / 2 * (1 + 1j), sizes, peaks * weights)

        focus = self.scene.focus_drift / self.scene.pixel_size * index / (self.scene.frames - 1)
        light += self.lens.image(draw, self.paths.heights[index].ravel() - focus, light.shape)

    def frames(self) -> Iterator[Array]:
        batch = max(1, 2**19 // self.background.size)

        def several(first: int) -> list[Array]:
            return [self.exposed(index) for index in range(first, min(first + batch, self.scene.frames))]

        batches = threaded_map(several, range(0, self.scene.frames, batch), self.scene.threads or available_cores())
        return stored(chain.from_iterable(batches), self.scene)
