from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.settings.schema import CompareSettings
from aiuq_cli.support.files import csv_bytes

COLUMNS = ("model", "bic", "aic", "effective_parameters", "prediction_error")


@with_settings(CompareSettings)
def command(video: VideoPath, call: Call[CompareSettings]) -> None:
    """The best model has the lowest BIC. A lead of more than 6 is strong evidence."""
    from aiuq_cli.analyses.comparing import compare_models
    from aiuq_cli.pipeline.stages import opened

    settings = call.settings
    with call.progress() as progress, opened(video, settings, progress) as pipeline:
        result = compare_models(pipeline, settings)
    rows = [[row[name] for name in COLUMNS] for row in result["models"]]
    call.deliver(result, video, settings, {"compare.csv": csv_bytes(COLUMNS, rows)})
