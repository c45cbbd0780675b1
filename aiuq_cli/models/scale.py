"""From pixels and frames to micrometres and seconds, where the calibration is known."""

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.support.frozen import Frozen


class Scale(Frozen):
    """A fit works in the pixels that it is given, which may be binned. Results are never in those."""

    pixel_um: float | None = None  # of a binned pixel
    interval_s: float | None = None
    binning: int = 1  # the file's own pixels across one binned pixel

    @property
    def length(self) -> float:
        return self.pixel_um or float(self.binning)

    @property
    def time(self) -> float:
        return self.interval_s or 1.0

    @property
    def length_unit(self) -> str:
        return "um" if self.pixel_um else "px"

    @property
    def time_unit(self) -> str:
        return "s" if self.interval_s else "frame"

    def conversion(self, model: Model) -> tuple[Array, Array]:
        """R and o such that R θ + o are the fitted parameters in these units."""
        rows = np.eye(len(model.parameters))
        for row, parameter in zip(rows, model.parameters, strict=True):
            if parameter.per_time:
                row[model.names.index(parameter.per_time)] = -np.log(self.time)
        kinds = np.array([(parameter.kind.length, parameter.kind.time) for parameter in model.parameters])
        return rows, kinds @ np.log([self.length, self.time])
