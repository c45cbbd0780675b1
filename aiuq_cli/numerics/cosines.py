"""The discrete cosine transform, by Makhoul's reordering and one FFT. SciPy has one, but is slow to import."""

import numpy as np

from aiuq_cli.numerics.arrays import Array


def cosine_transform(values: Array) -> Array:
    """X_k = 2 Σ_t x_t cos(π k (2t + 1) / 2n) for k = 1, …, n − 1, of complex x shaped (time, series)."""
    n = len(values)
    spectra = np.concatenate([values[::2], values[1::2][::-1]])
    np.fft.fft(spectra, axis=0, norm="forward", out=spectra)  # with the default norm, it works in double precision
    turned = spectra[1:]
    turned *= (n * np.exp(-0.5j * np.pi / n * np.arange(1, n))).astype(spectra.dtype)[:, None]
    cosines = 1j * turned[::-1]
    cosines += turned
    return cosines
