"""The result of `aiuq compare`. Its parameters and MSD are those of the best model."""

from collections.abc import Iterator

from aiuq_cli.results.result import Measured, Result
from aiuq_cli.results.tables import Column, Table


class Ranked(Measured):
    model: str
    bic: float  # above the lowest
    aic: float
    effective_parameters: float
    prediction_error: float  # on the last part of the video, given the first


class CompareResult(Result, command="compare"):
    best: str
    models: tuple[Ranked, ...]  # the best first
    failed: tuple[str, ...]

    def headline(self) -> str:
        return f"Best model {self.best}"

    def tables(self) -> Iterator[Table]:
        rows = self.models
        columns = [
            Column("model", [row.model for row in rows]),
            Column("bic", [row.bic for row in rows], format=".1f", title="BIC"),
            Column("aic", [row.aic for row in rows], format=".1f", title="AIC"),
            Column("effective_parameters", [row.effective_parameters for row in rows], "", ".1f", "parameters"),
            Column("prediction_error", [row.prediction_error for row in rows], "", ".5f", "prediction error"),
        ]
        yield Table("compare", columns, saved=True)
        yield from super().tables()

    def facts(self) -> Iterator[str]:
        yield "BIC and AIC are given above the lowest, which is best. A gap of more than 6 is strong evidence."
        if self.failed:
            yield f"These models could not be fitted: {', '.join(self.failed)}."
