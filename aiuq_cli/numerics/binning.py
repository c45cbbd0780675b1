"""Squares of pixels."""

from functools import reduce

import numpy as np

from aiuq_cli.numerics.arrays import Array


def middle_of(shape: tuple[int, ...], most: int) -> tuple[slice, ...]:
    """Of an image: no more than so many pixels along each axis."""
    return tuple(slice(max(side - most, 0) // 2, (side + most) // 2) for side in shape)


def binned(image: Array, size: int) -> Array:
    """In single precision. Rows and columns that fill no square are dropped."""
    rows, columns = (side // size * size for side in image.shape)
    strips = image[:rows, :columns].reshape(-1, size, columns).sum(axis=1, dtype=np.float32)
    return reduce(np.add, (strips[:, start::size] for start in range(size)))
