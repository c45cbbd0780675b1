"""Complex-step differentiation: g′(x) = Im g(x + i STEP) / STEP, with no rounding error."""

STEP = 1e-30
