"""The image of particles above and below the focus, by the Debye integral of scalar diffraction.

A point at the height z gives the field h(r, z) = ∫ J₀(k r) exp(i k_z z) k dk over the pupil. It is seen as |h|² in
wide field, as |h|⁴ through a closed pinhole, and against the condenser's field h_c as Im(h h_c*) in bright field or
as Re(h h_c*) in phase contrast. Lengths are in pixels.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft, special

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.settings.scene import Scene
from aiuq_cli.support.errors import UsageError
from aiuq_cli.support.frozen import Frozen

WATER_INDEX = 1.33
MARGIN = 16  # pixels around the frame, from which light out of focus reaches it
RESIDUE = 2e-3  # of the largest singular value of the transfer function, below which its terms are left out
MAX_PHASE = 600.0  # radians of defocus at the rim of the pupil; more would need too fine a quadrature


def transfer_function(scene: Scene, heights: Array, q: Array) -> Array:
    """The two-dimensional transfer function shaped (height, q), as the Hankel transform of the image."""
    assert scene.na
    unit = 2 * np.pi * scene.pixel_size / scene.wavelength
    pupil, farthest = min(scene.na, 0.98 * WATER_INDEX) * unit, np.abs(heights).max()
    reach = 1.2 * farthest * pupil / np.sqrt((WATER_INDEX * unit) ** 2 - pupil**2) + 150 / pupil
    if pupil * farthest > MAX_PHASE:
        raise UsageError("--depth is too large for this aperture. Particles so far from the focus cannot be seen.")
    r = np.arange(0.25, reach * pupil, 0.5) / pupil

    def field(aperture: float) -> Array:
        nodes, weights = special.roots_legendre(int(reach * pupil))
        k = aperture * (nodes + 1) / 2
        waves = np.exp(1j * np.outer(heights, np.sqrt((WATER_INDEX * unit) ** 2 - k**2))) * weights * k * aperture
        return waves @ special.j0(np.outer(k, r))

    if scene.contrast in ("widefield", "confocal"):
        image = np.abs(field(pupil)) ** (2 if scene.contrast == "widefield" else 4)
    else:
        beat = field(pupil) * field(min(scene.condenser_na * unit, pupil)).conj()
        image = beat.imag if scene.contrast == "brightfield" else beat.real
    return (image * r) @ special.j0(np.outer(r, q)) * (q < 4 * pupil)


class Lens(Frozen):
    """The transfer function as a short sum of products Σ by_height(z) × by_mode(q)."""

    heights: Array
    by_height: Array  # (term, height)
    by_mode: Array  # (term, row, column) of the transform of a frame with its margin

    @classmethod
    def of(cls, scene: Scene, shape: tuple[int, int]) -> Lens:
        reach = (scene.depth / 2 + abs(scene.focus_drift)) / scene.pixel_size + 1
        heights = np.linspace(-reach, reach, 401)
        qy, qx = (
            2 * np.pi * grid(side + 2 * MARGIN) for grid, side in zip((fft.fftfreq, fft.rfftfreq), shape, strict=True)
        )
        q = np.linspace(0, np.pi * np.sqrt(2), 300)
        transfer = transfer_function(scene, heights, q)
        left, sizes, right = np.linalg.svd(transfer / np.abs(transfer).max(), full_matrices=False)
        terms = np.count_nonzero(sizes > RESIDUE * sizes[0])
        by_mode = [np.interp(np.hypot(qy[:, None], qx), q, row) for row in sizes[:terms, None] * right[:terms]]
        return cls(heights, left[:, :terms].T, np.array(by_mode, np.float32))

    def image(self, draw: Callable[[Array, Array], None], heights: Array, shape: tuple[int, ...]) -> Array:
        """`draw` adds the particles to a canvas with a margin, each with the weight that it is given."""
        canvases = np.zeros((len(self.by_mode), *(side + 2 * MARGIN for side in shape)), np.float32)
        for canvas, weights in zip(canvases, self.by_height, strict=True):
            draw(canvas, np.interp(heights, self.heights, weights))
        whole = fft.irfft2((fft.rfft2(canvases) * self.by_mode).sum(axis=0), canvases.shape[1:])
        return whole[MARGIN:-MARGIN, MARGIN:-MARGIN]
