"""Changes to the shape of the MSD. They are never fitted: their scores test the model, and keep other tests honest."""

import numpy as np

from aiuq_cli.numerics.dual import Dual
from aiuq_cli.numerics.interpolation import hat_functions
from aiuq_cli.scattering.likelihood.layout import key
from aiuq_cli.scattering.likelihood.term import Context, Step, Term, Unknown, Variables

LAGS = (1, 3, 9, 27)


class MsdShape(Term):
    """The MSD times 1 + Σ ε_k h_k(t), to first order in ε, where h_k is a hat in log t around each of LAGS.

    A spread of the MSD between particles adds f log² f.
    """

    name = "shape"
    step = Step.FRAME

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        return tuple(Unknown(str(name), 0.0, 0.0, 0.0) for name in (*LAGS, "spread"))

    def apply(self, curve: Dual, context: Context, own: Variables) -> Dual:
        assert context.isf
        hats = hat_functions(np.log(context.lags.clip(1)), np.log(LAGS)).T * (context.lags > 0)
        isf = np.maximum(context.isf.value, 1e-300)
        by_size = isf * np.log(isf)
        changes = *(by_size * hat for hat in hats), by_size * np.log(isf)
        return sum((size * change for size, change in zip(own.values(), changes, strict=True)), curve)


SHAPE_PROBES = tuple(key(MsdShape, str(lag)) for lag in LAGS)  # all of them together change the size of the MSD
SPREAD_PROBE = key(MsdShape, "spread")
