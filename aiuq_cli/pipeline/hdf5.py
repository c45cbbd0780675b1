"""Arrays for users, as an HDF5 file."""

import io
from collections.abc import Mapping

import h5py

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.record import FORMAT_VERSION


def arrays_hdf5(arrays: Mapping[str, tuple[Array, str]]) -> bytes:
    """A file with a dataset for each array and its unit."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, (values, unit) in arrays.items():
            file.create_dataset(name, data=values).attrs["unit"] = unit
    return content.getvalue()
