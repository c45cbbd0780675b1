"""`aiuq calibrate`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import chdtri

from aiuq_cli.calibration.bands import Linearised, Sampled, Target
from aiuq_cli.calibration.discrepancy import Layout
from aiuq_cli.calibration.emulator import Emulator
from aiuq_cli.calibration.forward import Columns, Forward
from aiuq_cli.calibration.imperfect import Imperfect, Search, fit_in_two_steps, fit_jointly, sample_imperfect
from aiuq_cli.calibration.posterior import Prior, sample_posterior
from aiuq_cli.calibration.sensitivity import design, global_sensitivity
from aiuq_cli.calibration.study import Estimate, Response, Study, fit_least_squares
from aiuq_cli.errors import FitError, InputError, UsageError
from aiuq_cli.files import columns_csv
from aiuq_cli.formula import parse_formula
from aiuq_cli.notices import Notice
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.uncertainty import Bounds, central
from aiuq_cli.pipeline.chains import chains_netcdf, sampler_of, sampling_record
from aiuq_cli.pipeline.record import Progress, Record, file_identity, stamped
from aiuq_cli.pipeline.store import CHAINS, band_columns
from aiuq_cli.pipeline.summary import plain
from aiuq_cli.pipeline.tabulated import Data, Tabulated, forward_of, tabulate
from aiuq_cli.settings.inference import CalibrateSettings, Discrepant, Regression, Sampling

GRID = 200  # points of a prediction along one input
SHOWN_ROWS = 2000
L2_POINTS = 1024
MAX_DENSE_ROWS = 3000
QUICK_ROWS = 5000
SOBOL_POINTS = 2048
SOBOL_VALUES = 500  # of the model's outputs, evenly spread


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _entries(names: list[str], bounds: Bounds) -> Record:
    return {
        name: Bounds(*ends)._asdict() | {"unit": ""} for name, ends in zip(names, np.transpose(bounds), strict=True)
    }


@dataclass(frozen=True)
class _Setup:
    """The model at each set of rows that the run needs."""

    forward: Forward
    table: Tabulated
    settings: CalibrateSettings

    @cached_property
    def box(self) -> Array:
        return np.array([self.settings.bounds.get(name, (-np.inf, np.inf)) for name in self.forward.names]).T

    def finite_box(self, option: str) -> Array:
        if not (finite := np.isfinite(self.box).all(axis=0)).all():
            raise UsageError(f"{option} needs --bounds on both sides of {self.forward.names[int(finite.argmin())]}.")
        return self.box

    def points(self, columns: Columns) -> Array:
        return np.transpose([columns[name] for name in self.table.inputs])

    @cached_property
    def rows(self) -> dict[str, tuple[Columns, int]]:
        columns, inputs, count = self.table.columns, self.table.inputs, len(self.table.source)
        target = self.table.asked or {name: values[_spread(count, SHOWN_ROWS)] for name, values in columns.items()}
        if len(columns) == 1 and not self.table.asked:
            low, high = columns[inputs[0]].min(), columns[inputs[0]].max()
            target = {
                inputs[0]: (np.geomspace if 0 < low < high / 100 and not self.forward.ode else np.linspace)(
                    low, high, GRID
                )
            }
        rows = {"data": columns, "target": target}
        if self.settings.method == "l2" and len(columns) == len(inputs):
            cube = design(L2_POINTS, len(inputs), np.random.default_rng(0)).T
            rows["l2"] = {
                name: columns[name].min() + np.ptp(columns[name]) * along
                for name, along in zip(inputs, cube, strict=True)
            }
        return {
            key: (one, len(next(iter(one.values()), range(count if key == "data" else 1)))) for key, one in rows.items()
        }

    @cached_property
    def emulators(self) -> dict[str, Emulator]:
        """Each run of the model covers every set of rows."""
        (lower, upper), counts = self.finite_box("--emulate"), [count for _, count in self.rows.values()]
        runs = design(
            max(self.settings.emulate or 0, 2 * len(lower) + 4), len(lower), np.random.default_rng(self.settings.seed)
        )
        columns = {name: np.concatenate([part[name] for part, _ in self.rows.values()]) for name in self.table.columns}
        values = self.forward(lower + runs * (upper - lower), columns, sum(counts))
        if not np.isfinite(values).all():
            raise FitError("The model is not finite everywhere within the bounds, so narrow them for --emulate.")
        parts = zip(self.rows, np.split(values, np.cumsum(counts)[:-1], axis=2), strict=True)
        return {key: Emulator.trained(runs, part.reshape(len(runs), -1)) for key, part in parts}

    def response(self, key: str, kept: Array | slice = slice(None)) -> Response:
        if self.settings.emulate:
            return lambda thetas: self.emulators[key]((thetas - self.box[0]) / (self.box[1] - self.box[0]))[:, kept]
        return lambda thetas: self.forward(thetas, *self.rows[key]).reshape(len(thetas), -1)[:, kept]

    @cached_property
    def present(self) -> Array:
        return ~np.isnan(self.table.observed.ravel())

    @cached_property
    def study(self) -> Study:
        names, table, present = self.forward.names, self.table, self.present
        start = np.array(
            [
                self.settings.start.get(name, sum(ends) / 2)
                for name, ends in zip(names, self.box.T.tolist(), strict=True)
            ]
        )
        if not (inside := (self.box[0] <= start) & (start <= self.box[1]) & np.isfinite(start)).all():
            raise UsageError(f"Give {names[inside.argmin()]} a --start within its bounds.")
        if present.sum() <= len(names) + (len(table.sources) + 1) * (self.settings.method not in ("ols", "dram")):
            raise InputError(f"{present.sum()} values are too few for {len(names)} parameters and their errors.")
        output = np.repeat(np.arange(self.forward.count), len(table.source))
        observed, errors, output = (part.ravel()[present] for part in (table.observed, table.errors, output))
        response = self.response("data", slice(None) if present.all() else present)
        return Study(
            tuple(names), start, self.box[0], self.box[1], response, observed, errors, output, self.settings.noise
        )

    @cached_property
    def target(self) -> Target:
        """A new observation has the error of its neighbours along one input, and otherwise the median one."""
        (columns, count), table, errors = self.rows["target"], self.table, []
        for row in table.errors:
            if len(table.inputs) == 1:
                along = table.columns[table.inputs[0]]
                order = along.argsort()[~np.isnan(row[along.argsort()])]
                errors.append(np.interp(columns[table.inputs[0]], along[order], row[order]))
            else:
                errors.append(np.full(count, np.nanmedian(row)))
        return Target(
            self.response("target"), self.points(columns), np.ravel(errors), np.repeat(range(len(errors)), count)
        )

    @cached_property
    def quantities(self) -> Response:
        forward, formulas = self.forward, [parse_formula(text) for text in self.settings.quantity.values()]
        known = [*forward.names, *forward.constants, *self.settings.ode]
        if clash := [name for name in self.settings.quantity if name in forward.names or not name.isidentifier()]:
            raise UsageError(f"Give the quantity {clash[0]} another name: one word, and not that of a parameter.")
        if unknown := [name for formula in formulas for name in formula.names if name not in known]:
            raise UsageError(f"{unknown[0]} in --quantity is not a parameter, a constant or a state.")
        last = {forward.ode.time: self.table.columns[forward.ode.time].max(keepdims=True)} if forward.ode else {}
        ode = forward.ode if any(name in self.settings.ode for formula in formulas for name in formula.names) else None
        derived = replace(forward, outputs=formulas, count=len(formulas), ode=ode, broadcasts=True)
        return lambda thetas: derived(thetas, last, 1)[..., 0]

    @cached_property
    def search(self) -> Search:
        table, settings = self.table, self.settings
        if not table.inputs:
            raise UsageError("Name the inputs on which the discrepancy depends, with --x.")
        layout = Layout(
            self.points(table.columns), self.study.errors, table.source, settings.method == "sgasp", settings.lambda_z
        )
        if not layout.lengths.all():
            raise UsageError(f"The input {table.inputs[layout.lengths.argmin()]} never changes. Leave it out of --x.")
        if len(table.source) > MAX_DENSE_ROWS and (len(table.inputs) > 1 or layout.sources):
            raise InputError(
                f"With several inputs or sources, --method {settings.method} takes {MAX_DENSE_ROWS} rows at most."
            )
        if settings.range and len(settings.range) != len(table.inputs):
            raise UsageError(f"Give one --range for each of {', '.join(table.inputs)}.")
        return Search.of(layout, np.array(settings.range) if settings.range else None, settings.nugget, settings.noise)


def _imperfect(setup: _Setup, theta: Array) -> Imperfect | None:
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


def _sensitivity(setup: _Setup, estimate: Estimate) -> Record:
    """The local one is the change of the outputs, in noises, for each relative change of a parameter."""
    study, settings = setup.study, setup.settings
    noise = study.errors * estimate.noise[study.output]
    slopes = study.linearised(study.response, estimate.theta)[1] / noise[:, None]
    found: Record = {
        "local": dict(zip(study.names, np.sqrt(((slopes * estimate.theta) ** 2).mean(axis=0)), strict=True))
    }
    if settings.sensitivity:
        some, box = _spread(len(noise), SOBOL_VALUES), setup.finite_box("--sensitivity")
        responses = {"outputs": lambda thetas: study.response(thetas)[:, some] / noise[some]}
        responses |= {
            name: lambda thetas, place=place: setup.quantities(thetas)[:, [place]]
            for place, name in enumerate(settings.quantity)
        }
        rng = np.random.default_rng(settings.seed)
        found["global"] = {
            name: global_sensitivity(one, box[0], box[1], SOBOL_POINTS, rng)._asdict()
            for name, one in responses.items()
        }
    return found


def _notices(setup: _Setup, estimate: Estimate, lost: list[str]) -> Iterator[Notice]:
    study = setup.study
    yield from setup.table.notices
    if lost:
        verb = f"separate {' and '.join(lost)}" if len(lost) > 1 else f"tell anything of {lost[0]}"
        yield Notice(
            "unidentified", f"The data cannot {verb}; fix one with --set, or measure something that depends on it."
        )
    near = 1e-3 * np.sqrt(estimate.covariance.diagonal())
    held = (estimate.theta - study.lower <= near) | (study.upper - estimate.theta <= near)
    if not setup.settings.samples_posterior and (
        names := [name for name in np.array(study.names)[held] if name not in lost]
    ):
        yield Notice(
            "at_bound", f"{' and '.join(names)} stopped at a bound, so the intervals are rough; widen it, or sample."
        )
    if setup.settings.emulate:
        emulator, noise = setup.emulators["data"], study.errors * estimate.noise[study.output]
        nearest = np.linalg.norm(
            emulator.points - (estimate.theta - study.lower) / (study.upper - study.lower), axis=1
        ).argsort()[:5]
        if (miss := np.sqrt(((emulator.misses[nearest][:, setup.present] / noise) ** 2).mean())) > 0.3:
            yield Notice(
                "rough_emulator",
                f"The emulator errs by {miss:.2g} times the noise; raise --emulate, or narrow the bounds.",
            )


def _curves(setup: _Setup, predictions: dict[str, Bounds], theta: Array) -> tuple[Record, bytes]:
    table, names, inputs = setup.table, setup.settings.y, setup.rows["target"][0]
    outputs = {
        name: {
            kind: Bounds(*(end[setup.target.output == place] for end in bounds))._asdict()
            for kind, bounds in predictions.items()
        }
        for place, name in enumerate(names)
    }
    shown, fitted = (
        _spread(len(table.source), SHOWN_ROWS),
        setup.response("data")(theta[None]).reshape(table.observed.shape),
    )
    data = {
        "inputs": {name: table.columns[name][shown] for name in table.inputs},
        "observed": dict(zip(names, table.observed[:, shown], strict=True)),
        "fitted": dict(zip(names, fitted[:, shown], strict=True)),
        "source": table.source[shown],
        "units": table.units,
        "rows": len(table.source),
    }
    record = plain({"prediction": {"inputs": inputs, "outputs": outputs}, "data": data})
    columns = dict(record["prediction"]["inputs"])
    for name, kinds in record["prediction"]["outputs"].items():
        for kind, band in kinds.items():
            columns |= band_columns(f"{name}_{kind}", band)
    return record, columns_csv(columns)


def calibrate_table(
    data: Data, settings: CalibrateSettings, progress: Progress | None = None
) -> tuple[Record, dict[str, bytes]]:
    forward, needed = forward_of(settings)
    setup, progress = _Setup(forward, tabulate(data, needed, settings), settings), progress or (lambda *_: None)
    study, names, level, quantities = setup.study, list(forward.names), settings.level, setup.quantities
    progress("fit", 0)
    estimate = fit_least_squares(study)
    if imperfect := _imperfect(setup, estimate.theta):
        estimate = imperfect.estimate
    body: Record = {}
    bands: Linearised | Sampled = Linearised(study, estimate, level, imperfect, settings.method)
    files, tails = {}, chdtri(estimate.dof, [(1 - level) / 2, (1 + level) / 2]) / estimate.dof
    parameters, covariance = bands.of(np.asarray), estimate.covariance
    noise = Bounds(estimate.noise, *np.outer(1 / np.sqrt(tails), estimate.noise))
    lost = [name for name, value in zip(names, parameters.estimate, strict=True) if np.isnan(value)]
    if settings.samples_posterior:
        prior, rng = Prior.of(study, estimate, settings.prior), np.random.default_rng([settings.seed, 1])
        quick = not imperfect and (forward.broadcasts or bool(settings.emulate)) and len(study.observed) <= QUICK_ROWS
        sampler = sampler_of(settings, quick, progress)
        posterior = (
            sample_imperfect(study, setup.search, imperfect, prior, sampler, rng)
            if imperfect
            else sample_posterior(study, estimate, prior, sampler, rng)
        )
        bands, flat = (
            Sampled(study, posterior, level, rng, setup.search if imperfect else None),
            posterior.thetas.reshape(-1, len(names)),
        )
        parameters, covariance = central(flat, level), np.atleast_2d(np.cov(flat.T))
        noise = central(posterior.noises.reshape(len(flat), -1), level)
        noises = [
            f"noise_{place + 1}" if forward.count > 1 else "noise"
            for place in range(forward.count * (not settings.noise))
        ]
        draws = dict(
            zip([*names, *noises], np.moveaxis(np.dstack([posterior.thetas, posterior.noises]), 2, 0), strict=False)
        )
        files[CHAINS], body["sampling"] = (
            chains_netcdf(posterior.chains, draws),
            sampling_record(posterior.chains, names),
        )
    known = np.where(np.isnan(parameters.estimate), np.nan, 1)
    covariance, entries = (
        covariance * np.outer(known, known),
        _entries(names, Bounds(*np.clip(parameters, study.lower, study.upper))),
    )
    for entry, variance in zip(entries.values(), covariance.diagonal(), strict=True):
        entry["standard_error"] = np.sqrt(variance)
    if settings.quantity:
        entries |= _entries(list(settings.quantity), bands.of(quantities))
    predictions = bands.predictions(setup.target)
    curves, files["prediction.csv"] = _curves(setup, predictions, estimate.theta)
    if imperfect:
        body["discrepancy"] = _discrepancy_record(imperfect, setup.table, predictions)
    head = {
        "model": "ode" if forward.ode else " ".join(getattr(settings.model, "__name__", str(settings.model)).split()),
        "method": settings.method,
        "level": level,
        "parameters": entries,
        "covariance": {"names": names, "matrix": covariance},
        "noise": _entries(list(settings.y), noise),
        "unidentified": lost,
        "sensitivity": _sensitivity(setup, estimate),
        "warnings": [notice._asdict() for notice in _notices(setup, estimate, lost)],
    }
    source, recorded = (
        file_identity(data if isinstance(data, Path) else None),
        settings.record(Regression, Discrepant, Sampling),
    )
    return stamped("calibrate", plain(head | body) | curves, source, recorded), files
