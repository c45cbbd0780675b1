"""`--regions`: a fit of each region, and its ratios to the first."""

import numpy as np

from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.tails import t_critical
from aiuq_cli.numerics.uncertainty import variances
from aiuq_cli.pipeline.estimation import DefaultFit
from aiuq_cli.pipeline.identity import digest_of_files
from aiuq_cli.pipeline.patches import Measurement, Patches
from aiuq_cli.results.estimate import Estimate
from aiuq_cli.results.part import Record, plain
from aiuq_cli.scattering.space.patches import Patch
from aiuq_cli.settings.estimation import Material
from aiuq_cli.settings.schema import FitSettings
from aiuq_cli.support.notices import Notice
from aiuq_cli.video.formats import reading
from aiuq_cli.video.regions import read_regions


def _ratios(one: Measurement, reference: Measurement, scale: Scale, level: float) -> dict[str, Estimate]:
    """Of each positive parameter. The regions' own errors are independent, and what they share largely cancels."""
    model, slopes = one.model, one.fit.slopes - reference.fit.slopes
    rows, covariance = (
        scale.conversion(model)[0],
        (one.fit.covariance + reference.fit.covariance) * (one is not reference),
    )
    errors = np.sqrt(variances(rows, covariance + slopes @ one.shared_covariance @ slopes.T))
    halves, logs = t_critical(level, one.fit.dof) * errors, rows @ (one.fit.theta - reference.fit.theta)
    names, ratios = {derived.source: derived.name for derived in model.derived if derived.keeps_unit}, {}
    for parameter, log, half in list(zip(model.parameters, logs, halves, strict=True))[model.reported]:
        known = all(part.record["parameters"][parameter.name]["estimate"] for part in (one, reference))
        if parameter.kind.logarithmic and known:
            name = names.get(parameter.name, parameter.name)
            ratios[f"{name}_ratio"] = Estimate.of(np.exp([log, log - half, log + half]))
    return ratios


def _record(found: Measurement | str, reference: Measurement | None, scale: Scale, level: float) -> Record:
    if isinstance(found, str) or not reference:
        return {"parameters": {}, "warnings": [], "message": found}
    return found.record | {"parameters": found.record["parameters"] | _ratios(found, reference, scale, level)}


def fit_regions(whole: DefaultFit, settings: FitSettings) -> Record:
    """The keys that regions add to a result. Call it before the whole frame is fitted, so that one pass serves both."""
    path, pipeline = settings.regions, whole.pipeline
    assert path

    def compute() -> Record:
        regions = read_regions(path, pipeline.video)
        patches = [Patch.around(one.used, one.top, one.left) for one in regions]
        measured = Patches(whole, settings).measure(patches, tiled=False)
        found = dict(zip((region.name for region in regions), measured, strict=True))
        fitted = {name: one for name, one in found.items() if isinstance(one, Measurement)}
        name, reference = next(iter(fitted.items()), (None, None))
        records = {name: _record(one, reference, pipeline.scale, settings.level) for name, one in found.items()}
        message = f"{len(found) - len(fitted)} of the {len(found)} regions could not be fitted; regions.csv says why."
        warnings = [Notice("regions_failed", message)] * (len(fitted) < len(found))
        return plain({"regions": records, "reference_region": name, "warnings": warnings})

    with reading(path):
        key = digest_of_files([path]), path.suffix.lower(), settings.level, settings.record(Material)
    return whole.stage.then("places", dict, key, compute).value
