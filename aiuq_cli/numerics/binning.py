"""Sums over squares of pixels."""

from functools import reduce

import numpy as np

from aiuq_cli.numerics.arrays import Array


def binned(image: Array, size: int) -> Array:
    """In single precision. Rows and columns that fill no square are dropped."""
    rows, columns = (side // size * size for side in image.shape)
    strips = image[:rows, :columns].reshape(-1, size, columns).sum(axis=1, dtype=np.float32)
    return reduce(np.add, (strips[:, start::size] for start in range(size)))
