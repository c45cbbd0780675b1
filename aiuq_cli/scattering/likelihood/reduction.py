"""The ring reduction: each ring's series become Gram matrices, after which the pixels no longer matter."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.numerics.threads import threaded_map
from aiuq_cli.scattering.likelihood.rings import Rings, StageResidue
from aiuq_cli.scattering.likelihood.segments import (
    DECIMATION,
    MAX_GRAM,
    SEGMENT,
    Piece,
    Segments,
    blank_segments,
    decimate,
    pieces,
    windows,
)
from aiuq_cli.scattering.likelihood.uneven import empty_segments, evaluated_lags
from aiuq_cli.scattering.modes.geometry import Geometry
from aiuq_cli.scattering.modes.grid import Grid, window_overlap
from aiuq_cli.scattering.modes.power import power_of
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording.frames import stretches
from aiuq_cli.scattering.recording.survey import Survey

WEIGHTED_FROM = 1.5  # the q below which a mode may count more than once: about where the power of a sharp spot ends
NO_CEILING = 1e6  # times the power that is left if the mean image was subtracted
CEILING_FRAMES = 12  # over which the image's power is averaged
CEILING_MARGIN = 5.0  # standard errors, so that chance never puts the ceiling below the truth
SINGLE_PRECISION = 10.0  # a ring's power over its change in one frame; past this, its products need double precision


class _Batch(NamedTuple):
    """Segments of one kind that follow each other in one run of frames."""

    part: Segments
    run: int
    starts: range  # in the series of their level
    groups: Array


def _plan(runs: list[range], segment: int, spans: Array, scored: bool) -> tuple[list[Segments], list[_Batch]]:
    kinds: dict[Piece, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, run in enumerate(runs):
        for piece in pieces(len(run), segment):
            kinds[piece._replace(start=len(kinds) * (piece.length > MAX_GRAM))][number].append(piece.start)
    segments, batches = [], []
    for kind, by_run in kinds.items():
        firsts = [runs[run].start + (np.add(starts, 2) * DECIMATION**kind.level) - 2 for run, starts in by_run.items()]
        segments.append(part := blank_segments(kind, np.concatenate(firsts), spans, scored))
        groups = np.split(np.repeat(np.arange(len(part.counts)), part.counts), np.cumsum(list(map(len, firsts))))
        step = segment if kind.sign > 0 else segment // DECIMATION
        for (number, starts), own in zip(by_run.items(), groups, strict=False):
            batches.append(_Batch(part, number, range(starts[0], starts[-1] + 1, step), own))
    return segments, batches


def _series(modes: Array, stretch: range, turn: Array | None, differenced: bool, precise: bool) -> Array:
    """One ring's real series shaped (time, series), in the frame that moves with the drift.

    Differencing comes before the turn of phase, so a static image cancels exactly whatever the drift.
    """
    values = modes[stretch.start - differenced : stretch.stop]
    values = values[1:] - values[:-1] if differenced else values.astype(complex if precise else np.complex64)
    if turn is not None:
        within = np.exp(1j * np.outer(np.arange(32), turn)).astype(values.dtype)
        for start in range(0, len(values), 32):
            rows = values[start : start + 32]
            rows *= within[: len(rows)] * np.exp(1j * start * turn).astype(values.dtype)
    return values.view(values.real.dtype)


def _ceiling(spectrum: Spectrum, found: Survey, grid: Grid, order: Array) -> Array:
    """Twice each ring's power, static image and all, with room for chance: a slow sample shows one draw of it."""
    if found.signal.centred:
        return np.full(len(grid.counts), NO_CEILING * found.signal.power.max())
    steps = np.flatnonzero(found.frames.usable)
    frames = steps[:: 1 + len(steps) // CEILING_FRAMES]
    power = np.mean(np.abs(spectrum.modes[frames]) ** 2 / found.light.gain[frames, None] ** 2, axis=0)
    return 2 * grid.ring_mean(power[order]) * np.exp(CEILING_MARGIN / np.sqrt(grid.counts))


def _ring_modes(spectrum: Spectrum, found: Survey, ring: int, places: Array, q: Array) -> Array:
    """The modes at these places of one ring, shaped (frame, mode), as a steady light would show them."""
    if ring < len(found.lone.amplitude):
        return found.lone.modes(places, q)
    whole_ring = (np.diff(places) == 1).all()  # which needs no copy
    modes = spectrum.modes[:, places[0] : places[-1] + 1] if whole_ring else spectrum.modes.take(places, axis=1)
    return found.light.divided_out(modes)


def _geometry(spectrum: Spectrum, found: Survey, grid: Grid, ring_numbers: Array) -> Geometry:
    """One particle's modes are made from its path, and the window mixes none of them."""
    spread = (0.0, 0.0) if found.lone else spectrum.spread
    return Geometry.of(grid, ring_numbers, spread, spectrum.window)


def _weights(geometry: Geometry, plain: bool) -> Array:
    return np.ones(len(geometry.q)) if plain else (WEIGHTED_FROM / geometry.q).clip(1)


def _reduce_uneven(
    spectrum: Spectrum, found: Survey, differenced: bool, segment: int, sectors: int, threads: int, plain: bool
) -> Rings:
    stage, times = found.stage, found.frames.times
    assert times is not None
    (grid, order, ring_numbers), velocity = spectrum.grid.in_sectors(sectors), stage.followed_velocity
    runs, geometry = stretches(found.frames.usable, False), _geometry(spectrum, found, grid, ring_numbers)
    segments = empty_segments(runs, times, segment, differenced, len(grid.counts), bool(velocity.any()))
    frames, weights = np.concatenate(stretches(found.frames.usable, differenced)), _weights(geometry, plain)
    q = np.array([grid.qx, grid.qy])

    def reduce(ring: int) -> float:
        span = slice(grid.starts[ring], grid.starts[ring + 1])
        modes = _ring_modes(spectrum, found, ring_numbers[ring], order[span], q[:, span])
        for part in segments:
            part.add(ring, modes, velocity @ q[:, span], weights[ring])
        return float(power_of(modes[frames] - modes[frames - 1] * differenced).mean(dtype=float))

    power, lags = np.array(list(threaded_map(reduce, range(len(grid.counts)), threads))), evaluated_lags(segments)
    shifts = np.outer(lags[: None if velocity.any() else 1], velocity)
    residue = StageResidue(
        coupling=None,
        coupling_error=np.zeros(len(power)),
        creep=float(np.hypot(*(stage.faster_velocity - velocity))),
        overlap=window_overlap(spectrum.window, spectrum.spread, shifts),
        lags=lags[: len(shifts)],
    )
    ceiling = _ceiling(spectrum, found, grid, order)
    return Rings(geometry, residue, 2 * weights * grid.counts, power, ceiling, frames, (), segments, lags)


def reduce_rings(
    spectrum: Spectrum,
    found: Survey,
    differenced: bool,
    segment: int = SEGMENT,
    sectors: int = 1,
    threads: int = 1,
    plain: bool = False,
) -> Rings:
    """Reduce every ring, correcting what the survey found. `segment` is a multiple of DECIMATION.

    With `sectors`, each ring is cut by direction, and every piece counts as a ring from here on.
    A mode counts in proportion to 1 / q. The same particles make them all, so the many modes at high q would
    otherwise outvote the few that see long lags. The `plain` rings of the published method count all alike. They
    are never scored frame by frame, so long segments are folded at once, which takes half the time and memory.
    """
    if found.frames.times is not None:
        return _reduce_uneven(spectrum, found, differenced, segment, sectors, threads, plain)
    stage = found.stage
    (grid, order, ring_numbers), velocity = spectrum.grid.in_sectors(sectors), stage.followed_velocity
    part_of_frame = np.arange(len(spectrum.modes)) * stage.parts // len(spectrum.modes)
    runs = stretches(found.frames.usable & (np.diff(part_of_frame) == 0), differenced)
    spans, geometry = 2 * np.c_[grid.starts[:-1], grid.starts[1:]], _geometry(spectrum, found, grid, ring_numbers)
    (segments, batches), weights = _plan(runs, segment, spans, scored=not plain), _weights(geometry, plain)
    precise = found.signal.power > SINGLE_PRECISION * found.signal.structure[:, 0]
    q = np.array([grid.qx, grid.qy])
    turn = velocity @ q

    def reduce(ring: int) -> None:
        """A whole ring, whose sectors then lie side by side."""
        own = np.flatnonzero(ring_numbers == ring)
        span = slice(grid.starts[own[0]], grid.starts[own[-1] + 1])
        phase = turn[span] if velocity.any() else None
        modes = _ring_modes(spectrum, found, ring, order[span], q[:, span])
        if stage.unsteady:
            modes, _ = stage.followed(modes, q[:, span], np.flatnonzero(found.frames.usable) if differenced else None)
        pyramids = [[_series(modes, run, phase, differenced, precise[ring])] for run in runs]
        for part, run, starts, groups in batches:
            while len(pyramid := pyramids[run]) <= part.level:
                pyramid.append(decimate(pyramid[-1]))
            values = windows(pyramid[part.level], starts, part.length)
            for sector in own.tolist():
                part.add(sector, groups, values[..., slice(*spans[sector] - 2 * span.start)], weights[sector])

    deque(threaded_map(reduce, sorted(set(ring_numbers.tolist()), reverse=True), threads), 0)
    total = sum(part.squares for part in segments if part.level == 0) / weights

    def overlap(slow: bool) -> Array:
        return window_overlap(spectrum.window, spectrum.spread, stage.shifts(len(spectrum.modes) + DECIMATION, slow))

    residue = StageResidue(
        coupling=grid.ring_mean(np.cos(turn)) if differenced else None,
        coupling_error=grid.ring_mean(np.cos(turn) - np.cos(stage.faster_velocity @ q)),
        creep=float(np.hypot(*(stage.faster_velocity - velocity))),
        overlap=(kept := overlap(slow=False)),
        restored=overlap(slow=True) - kept if stage.unsteady and differenced else None,
    )
    power, ceiling = total / (grid.counts * sum(map(len, runs))), _ceiling(spectrum, found, grid, order)
    return Rings(geometry, residue, 2 * weights * grid.counts, power, ceiling, np.concatenate(runs), tuple(segments))
