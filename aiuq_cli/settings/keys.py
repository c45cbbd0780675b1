"""One config may serve several commands, each of which passes over the keys of the others."""

from aiuq_cli.settings.schema import CompareSettings, DdmSettings, FitSettings

ANALYSIS_KEYS = frozenset(
    {"input", "command", *(name for schema in (FitSettings, CompareSettings, DdmSettings) for name in schema.model_fields)}
)
