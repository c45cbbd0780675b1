"""The settings of `aiuq groups`, and of `aiuq batch --group-by`."""

from typing import Self

from pydantic import model_validator

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.base import Confidence, Settings
from aiuq_cli.settings.fields import option
from aiuq_cli.settings.inference import Texts
from aiuq_cli.settings.schema import Output


class Contrast(Settings):
    """Comparing conditions"""

    of: str | None = option(None, "PARAMETER", "What to compare, such as alpha or MSD (default: D, or the first).")
    control: f.Name | None = option(None, "VALUE", "The condition with which each other one is compared.")
    within: str | None = option(None, "COLUMN", "Videos that share this value, such as a day, count as one replicate.")
    paired: bool = option(False, "", "Compare with the control inside each value of --within, such as day by day.")

    @model_validator(mode="after")
    def _pairs_are_named(self) -> Self:
        if self.paired and not (self.within and self.control):
            raise ValueError("--paired needs --within and --control.")
        return self


class Conditions(Settings):
    by: str = option("condition", "COLUMN", "The column of the sample sheet that names the conditions; or folder.")
    model: str | None = option(None, "NAME", "Whose results to use, if the batch fitted several models.")
    where: Texts = option({}, "COLUMN=VALUE", "Use only these rows; repeat it.")


class GroupSettings(Output, Confidence, Contrast, Conditions):
    shares_configs = False


class BatchGrouping(Contrast):
    group_by: str | None = option(None, "COLUMN", "Afterwards, compare the conditions in this column of the sheet.")
