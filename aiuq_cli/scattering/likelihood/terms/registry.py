"""The effects that a fit tests for, in order. Each test sees the terms that those before it added."""

from aiuq_cli.scattering.likelihood.terms import (
    aliasing,
    averaging,
    blinking,
    blur,
    codec,
    drift,
    flow,
    focus,
    noise,
    overlaps,
    patches,
    sectioning,
    stuck,
)

CANDIDATES = (
    overlaps.CANDIDATE,
    aliasing.CANDIDATE,
    patches.CANDIDATE,
    averaging.CANDIDATE,
    averaging.UNFILTERED,
    codec.CANDIDATE,
    flow.OVER_THE_FRAME,
    flow.THROUGH_THE_DEPTH,
    drift.CANDIDATE,
    stuck.CANDIDATE,
    sectioning.CANDIDATE,
    blinking.CANDIDATE,
    focus.CANDIDATE,
    noise.CANDIDATE,
    blur.CANDIDATE,
)
