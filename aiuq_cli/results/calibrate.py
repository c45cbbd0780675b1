"""The result of `aiuq calibrate`."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import EMPTY, Part
from aiuq_cli.results.result import Result
from aiuq_cli.results.sample import Sampled
from aiuq_cli.results.tables import Column, Table


class Covariance(Part):
    names: tuple[str, ...]
    matrix: Array


class Sobol(Part):
    """The shares of an output's variance, over the bounds, that are due to each parameter."""

    first: Array  # alone
    total: Array  # with its interactions
    eigenvalues: Array
    directions: Array


class Sensitivity(Part):
    json_keys: ClassVar[Mapping[str, str]] = {"sobol": "global"}

    local: dict[str, float]
    sobol: dict[str, Sobol] = EMPTY  # of the outputs, and of each quantity


class Discrepancy(Part):
    """The smooth difference between the model and what was measured."""

    range: dict[str, float]  # along each input
    rms: float | None


class Prediction(Part):
    inputs: dict[str, Array]
    outputs: dict[str, dict[str, Band]]  # by output: "model", "observation" and, with a discrepancy, "reality"


class Data(Part):
    """Some or all of the table's rows."""

    inputs: dict[str, Array]
    observed: dict[str, Array]
    fitted: dict[str, Array]
    source: tuple[int, ...]
    units: dict[str, str]
    rows: int


class CalibrateResult(Result, command="calibrate"):
    covariance: Covariance
    noise: dict[str, Estimate]
    sensitivity: Sensitivity
    discrepancy: Discrepancy | None = None
    sampling: Sampled | None = None
    prediction: Prediction
    data: Data

    def tables(self) -> Iterator[Table]:
        yield from super().tables()
        for target, found in self.sensitivity.sobol.items():
            columns = [
                Column("parameter", self.covariance.names, title=f"Sobol indices of {target}"),
                Column("alone", np.maximum(found.first, 0), format=".3f"),
                Column("total", found.total, format=".3f"),
            ]
            yield Table(f"sensitivity_{target}", columns)
        columns = [Column(name, values) for name, values in self.prediction.inputs.items()]
        for name, kinds in self.prediction.outputs.items():
            columns += [Column(f"{name}_{kind}", band) for kind, band in kinds.items()]
        yield Table("prediction", columns, saved=True, shown=False)

    def facts(self) -> Iterator[str]:
        weighted, rows = " times --sd" if self.settings["sd"] else "", self.data.rows
        for name, noise in self.noise.items():
            yield f"The noise of {name} has a standard deviation of {noise.text()}{weighted}, from {rows} rows."
        if found := self.discrepancy:
            ranges = " and ".join(f"{reach:.3g} in {name}" for name, reach in found.range.items())
            yield f"The discrepancy has a root mean square of {found.rms or 0:.3g}, and the range {ranges}."
        if self.sampling:
            yield self.sampling.text()
