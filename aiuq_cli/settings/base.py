"""What all settings share. A field is a YAML key, an option of the same name, and a line of help."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from aiuq_cli.settings import fields as f
from aiuq_cli.settings.fields import option


class Settings(BaseModel):
    shares_configs: ClassVar[bool] = True  # whether it passes over the keys of the analyses of videos
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, validate_default=True)

    def record(self, *groups: type[Settings]) -> dict[str, Any]:
        """The settings of these groups, as text that reads back to the same values."""
        return self.model_dump(mode="json", include={name for group in groups for name in group.model_fields})


class Confidence(Settings):
    level: f.Level = option(0.95, "SHARE", "The level of the intervals.")
