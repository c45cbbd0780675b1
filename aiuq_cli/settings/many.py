"""The settings of the commands that take many videos."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Settings
from aiuq_cli.settings.fields import option
from aiuq_cli.settings.groups import BatchGrouping
from aiuq_cli.settings.schema import Caching, FitSettings, Output


class Sheet(Settings):
    sheet: f.Location | None = option(None, "CSV", "A sample sheet: a row for each video, with settings of its own.")


class BatchSettings(Caching, Output, Sheet):
    """What holds for a whole batch."""

    jobs: f.Count | None = option(None, "N", "Videos to fit at once (default: as cores and memory allow).")
    exclude: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = option(
        [], "GLOB", "Leave out the files and folders that match, such as 'snap*'; repeat it."
    )
    digest: bool = option(False, "", "Print only what is new since the last run, and nothing if nothing is.")
    dry_run: bool = option(False, "", "List the work, and do none of it.")
    log_file: f.Location | None = option(None, "FILE", "Append a plain log to this file.")
    settle: f.Duration = option("2s", "TIME", "A file that was written to this recently is left for the next run.")
    scheduler: str | None = option(None, "ADDRESS", "Run on the Dask cluster at this address.")
    cluster: dict[str, Any] = Field(default_factory=dict)  # dask-jobqueue's arguments, from a config only


class BatchOptions(BatchGrouping, BatchSettings, FitSettings):
    """Lists the options of `aiuq batch`. Each video's own are checked as FitSettings."""


class Series(Sheet):
    window: Annotated[int, Field(ge=12)] | None = option(None, "FRAMES", "Cut one video into windows of this length.")
    gel: Annotated[str, f.one_of(("none", "logistic", "superposition", "both"))] = option(
        "none", "METHOD", "Find the gel point: logistic, superposition or both."
    )


class SeriesSettings(FitSettings, Series):
    """The settings of `aiuq series`."""

    times: f.Location | None = option(
        None, "T1,T2,...|FILE", "Each video's time, such as 0min,10min; or a table with the time of each frame."
    )
