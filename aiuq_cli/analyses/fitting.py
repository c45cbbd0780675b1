"""For batch/work.py, until it calls analyses.fit."""

import json

from aiuq_cli.analyses import fit
from aiuq_cli.pipeline.record import Record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.result import THUMBNAIL
from aiuq_cli.settings.schema import FitSettings


def fit_video(pipeline: Pipeline, settings: FitSettings) -> Record:
    result = fit.fit_video(pipeline, settings)
    return result.record | {"thumbnail": json.loads(result.attachments[THUMBNAIL])}
