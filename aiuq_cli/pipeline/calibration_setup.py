"""A table, a model and the settings, joined into the problems that `regression` solves."""

from copy import replace
from functools import cached_property

import numpy as np

from aiuq_cli.models.formula import parse_formula
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.tabulated import Tabulated
from aiuq_cli.regression.bands import Target
from aiuq_cli.regression.discrepancy import Layout
from aiuq_cli.regression.emulator import Emulator
from aiuq_cli.regression.forward import Columns, Forward
from aiuq_cli.regression.hyperparameters import Search
from aiuq_cli.regression.sensitivity import design
from aiuq_cli.regression.study import Response, Study, spread_over
from aiuq_cli.settings.inference import CalibrateSettings
from aiuq_cli.support.errors import FitError, InputError, UsageError
from aiuq_cli.support.frozen import Frozen

GRID = 200  # points of a prediction along one input
SHOWN_ROWS = 2000
L2_POINTS = 1024
MAX_DENSE_ROWS = 3000


class Setup(Frozen):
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
        target = self.table.asked or {name: values[spread_over(count, SHOWN_ROWS)] for name, values in columns.items()}
        if len(columns) == 1 and not self.table.asked:
            low, high = columns[inputs[0]].min(), columns[inputs[0]].max()
            wide = 0 < low < high / 100 and not self.forward.ode
            target = {inputs[0]: np.geomspace(low, high, GRID) if wide else np.linspace(low, high, GRID)}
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
