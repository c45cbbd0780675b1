"""The result of `aiuq fit`."""

from collections.abc import Iterator

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.results.curves import Curve
from aiuq_cli.results.estimate import Band, Estimate
from aiuq_cli.results.part import EMPTY, Part
from aiuq_cli.results.result import Measured, Result
from aiuq_cli.results.tables import Column, Table, estimate_columns
from aiuq_cli.support.decisions import Decision

AXES = ("x", "y", "major", "minor")


class Rings(Part):
    """The rings in use. A ring is the set of Fourier modes that share one |q|.

    The structure function of a ring is D(q, t) = A (1 − f(q, t)) + B.
    """

    used: int
    q_range: Array
    q_unit: str


class RingCurves(Rings):
    """Each ring's numbers, which only the default method gives."""

    q: Array
    amplitude: Array  # A
    noise: Array  # B
    rate_ratio: Array  # the MSD that a ring would choose by itself, over that of the fit
    rate_ratio_error: Array  # the standard error of its logarithm
    all_q: Array  # with the rings that are left out
    first: int  # the place in all_q of the first ring in use
    lag: Array
    measured: Array  # D(q, t), shaped (all_q, lag)
    modelled: Array  # (q, lag)

    @property
    def in_use(self) -> slice:
        return slice(self.first, self.first + len(self.q))

    @property
    def measured_isf(self) -> Array:
        """f(q, t) of the rings in use, shaped (q, lag)."""
        return self._isf(self.measured[self.in_use])

    @property
    def modelled_isf(self) -> Array:
        return self._isf(self.modelled)

    def _isf(self, structure: Array) -> Array:
        return 1 - (structure - self.noise[:, None]) / self.amplitude[:, None]


class Drift(Part):
    velocity_x: Estimate
    velocity_y: Estimate
    removed: bool


class Exposure(Part):
    estimate: float
    unit: str
    fitted: bool
    limit: float | None = None  # the longest that the roundness of the particles' images allows


class Isotropy(Part):
    ratio: float  # of the MSDs along the two axes
    p_value: float


class Term(Part):
    """A physical effect that the fit includes."""

    name: str
    parameters: dict[str, float | None]
    description: str  # its sentence in the methods paragraph


class Distribution(Part):
    """The share of the signal in bins that are even in log D. The shares add up to 1."""

    D: Array
    unit: str
    radius_um: Array | None  # of each bin, if the viscosity is known
    share: Band
    peaks: int

    def table(self) -> Table:
        sizes = [] if self.radius_um is None else [Column("radius", self.radius_um, "um")]
        columns = [Column("D", self.D, self.unit), *sizes, Column("share", self.share)]
        return Table("distribution", columns, saved=True, shown=False)


class Region(Measured):
    message: str = ""  # why it has no fit


class FitResult(Result, command="fit"):
    rings: Rings | None = None
    drift: Drift | None = None
    exposure: Exposure | None = None
    isotropy: Isotropy | None = None
    distribution: Distribution | None = None
    terms: tuple[Term, ...] = ()
    decisions: tuple[Decision, ...] = ()
    regions: dict[str, Region] = EMPTY
    msd_x: Curve | None = None
    msd_y: Curve | None = None
    msd_major: Curve | None = None
    msd_minor: Curve | None = None

    @property
    def ring_curves(self) -> RingCurves | None:
        return RingCurves.of(self.rings.record) if self.rings and "measured" in self.rings.record else None

    @property
    def axis_msds(self) -> dict[str, Curve]:
        """The one-dimensional MSD along each axis of an anisotropic fit."""
        return {axis: curve for axis in AXES if (curve := getattr(self, f"msd_{axis}"))}

    def headline(self) -> str:
        words = f" ({MODELS[self.model].summary})" if self.model in MODELS else ""
        return f"Model {self.model}{words}, method {self.method}"

    def _msd_columns(self) -> list[Column]:
        return [Column(f"msd_{axis}", curve.band, curve.unit) for axis, curve in self.axis_msds.items()]

    def terms_table(self) -> Table:
        values = [
            ", ".join(f"{name} = {value:.3g}" for name, value in term.parameters.items() if value is not None)
            for term in self.terms
        ]
        columns = [
            Column("effect", [term.name for term in self.terms]),
            Column("values", values),
            Column("description", [term.description for term in self.terms]),
        ]
        return Table("terms", columns, shown=False)

    def decisions_table(self) -> Table:
        decisions = self.decisions
        columns = [
            Column("question", [one.question for one in decisions]),
            Column("evidence", [one.evidence for one in decisions], format=".3g"),
            Column("threshold", [one.threshold for one in decisions], format=".3g"),
            Column("outcome", [one.outcome for one in decisions]),
            Column("changed", ["yes" if one.changed else "no" for one in decisions], title="changed the answer"),
        ]
        return Table("decisions", columns, shown=False)

    def tables(self) -> Iterator[Table]:
        if regions := self.regions.values():
            notes = Column("notes", [region.message or region.warning_codes for region in regions])
            estimates = estimate_columns(region.parameters for region in regions)
            yield Table("regions", [Column("region", list(self.regions)), *estimates, notes], saved=True)
        yield from super().tables()
        if self.model == "free" and self.has_msd:
            yield self.msd.short_table()
        if self.distribution:
            yield self.distribution.table()
        yield from (self.terms_table(), self.decisions_table())

    def facts(self) -> Iterator[str]:
        if rings := self.rings:
            low, high = rings.q_range
            yield (
                f"The fit uses wavevectors q from {low:.3g} to {high:.3g} {rings.q_unit}, in {rings.used} rings"
                " (groups of Fourier modes with the same q)."
            )
        if self.exposure and self.exposure.limit is not None:
            yield (
                "The exposure is unknown, but the particles' round images put it under"
                f" {self.exposure.limit:.2g} {self.exposure.unit}."
            )
        elif self.exposure and self.exposure.fitted:
            yield "The exposure is unknown, and the intervals allow for any; --exposure may narrow them."
        yield from (decision.outcome for decision in self.decisions if decision.changed)
        if self.isotropy:
            yield (
                f"The MSDs along the axes are in the ratio {self.isotropy.ratio:.3g}; the test of isotropy gives"
                f" p = {self.isotropy.p_value:.2g}."
            )
