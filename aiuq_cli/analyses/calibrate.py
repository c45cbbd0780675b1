"""`aiuq calibrate`."""

from collections.abc import Iterator
from copy import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds, central
from aiuq_cli.pipeline.calibration_setup import SHOWN_ROWS, Setup
from aiuq_cli.pipeline.chains import chains_netcdf, sampler_of, sampling_record
from aiuq_cli.pipeline.record import Progress, Record, file_identity, stamped
from aiuq_cli.pipeline.tabulated import Data, Tabulated, forward_of, tabulate
from aiuq_cli.regression.bands import Linearised, Sampled
from aiuq_cli.regression.imperfect import Imperfect, fit_in_two_steps, fit_jointly, sample_imperfect
from aiuq_cli.regression.posterior import Prior, sample_posterior
from aiuq_cli.regression.sensitivity import global_sensitivity
from aiuq_cli.regression.study import Estimate, fit_least_squares, spread_over
from aiuq_cli.results.calibrate import CalibrateResult
from aiuq_cli.results.part import plain
from aiuq_cli.results.result import CHAINS
from aiuq_cli.settings.inference import CalibrateSettings, Discrepant, Regression, Sampling
from aiuq_cli.support.notices import Notice

QUICK_ROWS = 5000
SOBOL_POINTS = 2048
SOBOL_VALUES = 500  # of the model's outputs, evenly spread


def _entries(names: list[str], bounds: Bounds) -> Record:
    return {
        name: Bounds(*ends)._asdict() | {"unit": ""} for name, ends in zip(names, np.transpose(bounds), strict=True)
    }


def _imperfect(setup: Setup, theta: Array) -> Imperfect | None:
    method, key = setup.settings.method, "l2" if "l2" in setup.rows else "data"
    if method in ("gasp", "sgasp"):
        return fit_jointly(setup.study, setup.search, theta)
    if method in ("l2", "ls"):
        grid = (setup.points(setup.rows[key][0]), setup.response(key)) if method == "l2" else None
        return fit_in_two_steps(setup.study, setup.search, theta, grid)
    return None


def _discrepancy_record(found: Imperfect, table: Tabulated, fitted: dict[str, Bounds]) -> Record:
    discrepancy = found.discrepancy
    sources = zip(table.sources, found.means, discrepancy.biases, strict=False)
    return {
        "range": dict(zip(table.inputs, discrepancy.ranges, strict=True)),
        "rms": np.sqrt(np.mean((fitted["reality"].estimate - fitted["model"].estimate) ** 2)),
        "sd": np.sqrt(found.variance),
        "nugget": discrepancy.nugget,
        "lambda_z": discrepancy.lambda_z,
        "sources": {
            name: {
                "mean": mean,
                "bias_sd": np.sqrt(share * found.variance),
                "bias_range": reach * discrepancy.layout.lengths,
            }
            for name, mean, (share, reach) in sources
        },
    }


def _sensitivity(setup: Setup, estimate: Estimate) -> Record:
    """The local one is the change of the outputs, in noises, for each relative change of a parameter."""
    study, settings = setup.study, setup.settings
    noise = study.errors * estimate.noise[study.output]
    slopes = study.linearised(study.response, estimate.theta)[1] / noise[:, None]
    found: Record = {
        "local": dict(zip(study.names, np.sqrt(((slopes * estimate.theta) ** 2).mean(axis=0)), strict=True))
    }
    if settings.sensitivity:
        some, box = spread_over(len(noise), SOBOL_VALUES), setup.finite_box("--sensitivity")

        def response(model: Setup, thetas: Array) -> Array:
            outputs = model.study.response(thetas)[:, some] / noise[some]
            return np.c_[outputs, model.quantities(thetas)] if settings.quantity else outputs

        rough = setup if settings.emulate else replace(setup, forward=setup.forward.rough())
        groups = {"outputs": slice(len(some))}
        groups |= {name: slice(place, place + 1) for place, name in enumerate(settings.quantity, len(some))}
        rng = np.random.default_rng(settings.seed)
        indices = global_sensitivity(
            partial(response, setup), box[0], box[1], SOBOL_POINTS, rng, list(groups.values()), partial(response, rough)
        )
        found["global"] = {name: one._asdict() for name, one in zip(groups, indices, strict=True)}
    return found


def _notices(setup: Setup, estimate: Estimate, lost: list[str]) -> Iterator[Notice]:
    study = setup.study
    yield from setup.table.notices
    if lost:
        verb = f"separate {' and '.join(lost)}" if len(lost) > 1 else f"tell anything of {lost[0]}"
        yield Notice(
            "unidentified", f"The data cannot {verb}; fix one with --set, or measure something that depends on it."
        )
    near = 1e-3 * np.sqrt(estimate.covariance.diagonal())
    held = (estimate.theta - study.lower <= near) | (study.upper - estimate.theta <= near)
    names = [name for name in np.array(study.names)[held] if name not in lost]
    if names and not setup.settings.samples_posterior:
        yield Notice(
            "at_bound", f"{' and '.join(names)} stopped at a bound, so the intervals are rough; widen it, or sample."
        )
    if setup.settings.emulate:
        emulator, noise = setup.emulators["data"], study.errors * estimate.noise[study.output]
        place = (estimate.theta - study.lower) / (study.upper - study.lower)
        nearest = np.linalg.norm(emulator.points - place, axis=1).argsort()[:5]
        if (miss := np.sqrt(((emulator.misses[nearest][:, setup.present] / noise) ** 2).mean())) > 0.3:
            yield Notice(
                "rough_emulator",
                f"The emulator errs by {miss:.2g} times the noise; raise --emulate, or narrow the bounds.",
            )


def _curves(setup: Setup, predictions: dict[str, Bounds], theta: Array) -> Record:
    table, names, inputs = setup.table, setup.settings.y, setup.rows["target"][0]
    outputs = {
        name: {
            kind: Bounds(*(end[setup.target.output == place] for end in bounds))._asdict()
            for kind, bounds in predictions.items()
        }
        for place, name in enumerate(names)
    }
    shown = spread_over(len(table.source), SHOWN_ROWS)
    fitted = setup.response("data")(theta[None]).reshape(table.observed.shape)
    data = {
        "inputs": {name: table.columns[name][shown] for name in table.inputs},
        "observed": dict(zip(names, table.observed[:, shown], strict=True)),
        "fitted": dict(zip(names, fitted[:, shown], strict=True)),
        "source": table.source[shown],
        "units": table.units,
        "rows": len(table.source),
    }
    return plain({"prediction": {"inputs": inputs, "outputs": outputs}, "data": data})


class _Inference(NamedTuple):
    bands: Linearised | Sampled
    parameters: Bounds
    covariance: Array
    noise: Bounds
    details: Record
    files: dict[str, bytes]


def _linearised(setup: Setup, estimate: Estimate, imperfect: Imperfect | None) -> _Inference:
    level = setup.settings.level
    bands = Linearised(setup.study, estimate, level, imperfect, setup.settings.method)
    tails = chdtri(estimate.dof, [(1 - level) / 2, (1 + level) / 2]) / estimate.dof
    noise = Bounds(estimate.noise, *np.outer(1 / np.sqrt(tails), estimate.noise))
    values, study = bands.of(np.asarray), setup.study
    known = np.where(np.isnan(values.estimate), np.nan, 1)
    parameters = Bounds(*np.clip(values, study.lower, study.upper))
    return _Inference(bands, parameters, estimate.covariance * np.outer(known, known), noise, {}, {})


def _sampled(setup: Setup, estimate: Estimate, imperfect: Imperfect | None, progress: Progress) -> _Inference:
    study, settings, level = setup.study, setup.settings, setup.settings.level
    prior, rng = Prior.of(study, estimate, settings.prior), np.random.default_rng([settings.seed, 1])
    small = len(study.observed) <= QUICK_ROWS
    costly = setup.forward.ode is not None and not settings.emulate and small
    if imperfect:
        joint = sample_imperfect(study, setup.search, imperfect, prior, sampler_of(settings, False, progress), rng)
        bands = Sampled(study, joint, level, rng, setup.search, costly)
    else:
        sampler = sampler_of(settings, (setup.forward.broadcasts or bool(settings.emulate)) and small, progress)
        bands = Sampled(study, sample_posterior(study, estimate, prior, sampler, rng, costly), level, rng, None, costly)
    chains, thetas, noises = bands.posterior.chains, bands.posterior.thetas, bands.posterior.noises
    draws = dict(zip(study.names, np.moveaxis(thetas, 2, 0), strict=True))
    for place, values in enumerate(() if settings.noise else np.moveaxis(noises, 2, 0), 1):
        draws[f"noise_{place}" if "noise" in draws or noises.shape[2] > 1 else "noise"] = values
    thetas, noises = np.concatenate(thetas), np.concatenate(noises)
    details, files = {"sampling": sampling_record(chains, study.names)}, {CHAINS: chains_netcdf(chains, draws)}
    return _Inference(
        bands, central(thetas, level), np.atleast_2d(np.cov(thetas.T)), central(noises, level), details, files
    )


def run(data: Data, settings: CalibrateSettings, progress: Progress) -> CalibrateResult:
    forward, needed = forward_of(settings)
    setup = Setup(forward, tabulate(data, needed, settings), settings)
    names, quantities = list(forward.names), setup.quantities  # checked before the long work
    progress("fit", 0)
    estimate = fit_least_squares(setup.study)
    if imperfect := _imperfect(setup, estimate.theta):
        estimate = imperfect.estimate
    if settings.samples_posterior:
        found = _sampled(setup, estimate, imperfect, progress)
    else:
        found = _linearised(setup, estimate, imperfect)
    entries = _entries(names, found.parameters)
    for entry, variance in zip(entries.values(), found.covariance.diagonal(), strict=True):
        entry["standard_error"] = np.sqrt(variance)
    if settings.quantity:
        entries |= _entries(list(settings.quantity), found.bands.of(quantities))
    lost = np.array(names)[~estimate.curvature.resolves(np.eye(len(names)))].tolist()
    predictions = found.bands.predictions(setup.target)
    curves = _curves(setup, predictions, estimate.theta)
    body = {
        "model": "ode" if forward.ode else " ".join(getattr(settings.model, "__name__", str(settings.model)).split()),
        "method": settings.method,
        "level": settings.level,
        "parameters": entries,
        "covariance": {"names": names, "matrix": found.covariance},
        "noise": _entries(list(settings.y), found.noise),
        "unidentified": lost,
        "sensitivity": _sensitivity(setup, estimate),
        "warnings": [notice._asdict() for notice in _notices(setup, estimate, lost)],
        **found.details,
    }
    if imperfect:
        body["discrepancy"] = _discrepancy_record(imperfect, setup.table, predictions)
    source = file_identity(data if isinstance(data, Path) else None)
    result = stamped("calibrate", plain(body) | curves, source, settings.record(Regression, Discrepant, Sampling))
    return CalibrateResult.of(result).attaching(found.files)
