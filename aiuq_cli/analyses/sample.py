"""`aiuq sample`."""

from copy import replace
from functools import partial

import numpy as np

from aiuq_cli.analyses.registry import on_video
from aiuq_cli.numerics.surrogate import polynomial_surrogate
from aiuq_cli.numerics.uncertainty import SampledUncertainty
from aiuq_cli.pipeline.chains import chains_netcdf, sampler_of, sampling_record
from aiuq_cli.pipeline.describe import describe
from aiuq_cli.pipeline.estimation import DefaultFit, make_model
from aiuq_cli.pipeline.properties import require_calibration
from aiuq_cli.pipeline.provenance import packed_thumbnail, result_record
from aiuq_cli.pipeline.stages import Pipeline
from aiuq_cli.results.part import plain
from aiuq_cli.results.result import CHAINS, THUMBNAIL
from aiuq_cli.results.sample import SampleResult
from aiuq_cli.scattering.estimate.intervals import SandwichUncertainty
from aiuq_cli.scattering.estimate.posterior import AdjustedPosterior
from aiuq_cli.settings.inference import SampleSettings, Sampling
from aiuq_cli.settings.schema import RECORDED
from aiuq_cli.support.files import json_bytes


@on_video
def run(pipeline: Pipeline, settings: SampleSettings) -> SampleResult:
    scale = pipeline.scale
    require_calibration(settings, scale)
    model = make_model(settings, pipeline.video.span(), scale, blurred=False)
    default, names = DefaultFit(pipeline, settings, model), [*model.names, "blur"]
    outcome = default.outcome(settings.level)
    assert isinstance(outcome.uncertainty, SandwichUncertainty)
    pipeline.release_transforms()
    posterior = AdjustedPosterior(outcome.uncertainty)
    start, rng = (posterior.centre, posterior.covariance), np.random.default_rng([settings.seed, 1])
    quick = polynomial_surrogate(partial(posterior, exact=True), *start, posterior.bounds, rng)
    chains = sampler_of(settings, bool(quick), pipeline.progress)(quick or posterior, *start, names)
    thetas, (rows, offsets) = chains.draws[..., : len(model.names)], scale.conversion(model)
    outcome = replace(outcome, uncertainty=SampledUncertainty(thetas.reshape(-1, thetas.shape[2]), settings.level))
    values = model.values(np.moveaxis(thetas @ rows.T + offsets, 2, 0))
    draws = {parameter.name: values[parameter.name] * parameter.kind.factor for parameter in model.parameters}
    draws |= dict(zip(names[len(draws) :], np.moveaxis(chains.draws[..., len(draws) :], 2, 0), strict=False))
    body = {
        "model": model.name,
        "method": "dram",
        "level": settings.level,
        **describe(model, outcome, settings, scale, pipeline.video.span(pipeline.load.value.rows)),
        "sampling": plain(sampling_record(chains, names)),
    }
    pipeline.computed.add("intervals")
    result = SampleResult.of(result_record("sample", body, pipeline, settings.record(*RECORDED, Sampling)))
    thumbnail = json_bytes(packed_thumbnail(pipeline.load.value.thumbnail))
    return result.attaching({CHAINS: chains_netcdf(chains, draws), THUMBNAIL: thumbnail})
