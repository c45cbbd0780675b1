"""The effects that a fit tests for, in order. Each test sees the terms that those before it added."""

from aiuq_cli.scattering.likelihood.terms import blur, drift, noise, stuck

CANDIDATES = (
    drift.CANDIDATE,
    stuck.CANDIDATE,
    noise.CANDIDATE,
    blur.CANDIDATE,
)
