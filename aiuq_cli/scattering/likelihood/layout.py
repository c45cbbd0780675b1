"""The vector x that the likelihood is maximised over, by name."""

from collections.abc import Sequence

import numpy as np

from aiuq_cli.models.model import Model
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.likelihood.term import NoiseTerm, Term, Unknown
from aiuq_cli.support.frozen import Frozen


def key(term: Term | type[Term], unknown: str) -> str:
    """The name in x of a term's parameter. No formula can have a parameter of such a name."""
    return f"{term.name}.{unknown}"


class Layout(Frozen):
    """x is the model's parameters, those of each term, the noise's levels, and log A of each ring."""

    names: tuple[str, ...]
    start: Array  # NaN for the model's parameters
    lower: Array
    upper: Array
    prior_error: Array  # infinite where there is no prior
    prior_precision: Array
    model: slice
    shared: slice  # the model's and the terms' parameters, which every ring has in common
    noise: slice
    amplitude: slice

    @classmethod
    def of(cls, model: Model, terms: Sequence[Term], noise: NoiseTerm, amplitudes: Array) -> Layout:
        """`amplitudes` holds the start, lower bound and upper bound of each ring's log A, shaped (3, ring)."""
        entries = {name: Unknown(name, np.nan, *box) for name, box in zip(model.names, model.bounds.T, strict=True)}
        entries |= {key(term, one.name): one for term in terms for one in term.unknowns}
        shared = len(entries)
        entries |= {key(noise, one.name): one for one in noise.levels}
        levels = slice(shared, len(entries))
        entries |= {f"log A.{ring}": Unknown("log A", *box) for ring, box in enumerate(amplitudes.T.tolist())}
        rows = [(u.start, u.lower, u.upper, u.prior_error or np.inf, u.prior_weight) for u in entries.values()]
        start, lower, upper, error, weight = np.array(rows).T
        parts = slice(len(model.names)), slice(shared), levels, slice(levels.stop, len(entries))
        return cls(tuple(entries), start, lower, upper, error, weight / error**2, *parts)

    def place(self, name: str) -> int | None:
        return self.names.index(name) if name in self.names else None

    def named(self, x: Array) -> dict[str, float]:
        return dict(zip(self.names, x.tolist(), strict=True))

    def vector(self, values: dict[str, float]) -> Array:
        """x with these values, and with its start for any entry that they lack."""
        return np.array([values.get(name, start) for name, start in zip(self.names, self.start, strict=True)])

    def holding(self, x: Array, places: int | slice | Array) -> tuple[Array, Array]:
        """Bounds that hold these entries at their values in x."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[places] = upper[places] = x[places]
        return lower, upper
