"""What the survey learns of space: whether the flow or the motion differs from place to place."""

from copy import replace

import numpy as np
from msgspec import field

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.modes.grid import SECTORS
from aiuq_cli.scattering.modes.spectrum import Spectrum
from aiuq_cli.scattering.recording import patchiness
from aiuq_cli.scattering.recording.cells import choose_band, measure_cells
from aiuq_cli.scattering.recording.flow import (
    HIDDEN_SHEAR,
    MIN_SHEAR_SCORE,
    FlowField,
    find_flow,
    peclet_number,
    shear_score,
)
from aiuq_cli.scattering.recording.patchiness import Patchiness, find_patchiness
from aiuq_cli.scattering.recording.signal import Signal
from aiuq_cli.scattering.recording.stage import StagePath
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen

STRONG_SHEAR = 12.0  # the score past which the shape of the profile matters along the flow
ACROSS = 1 / 3  # the share of each ring's modes that is then kept
STEADY = 6.0  # standard errors by which a shaking sample must drift to count as flowing


class Places(Frozen):
    """A score is NaN if the question was not asked."""

    flow_score: float = np.nan
    flow: FlowField | None = None
    shear_score: float = np.nan
    peclet: float = 0.0  # see peclet_number
    patchiness: Patchiness = field(default_factory=Patchiness)

    @property
    def shows_shear(self) -> bool:
        return self.shear_score > MIN_SHEAR_SCORE

    @property
    def strongly_sheared(self) -> bool:
        return self.shear_score > STRONG_SHEAR

    @property
    def could_hide_shear(self) -> bool:
        """If the flow varies over the frame, the fitted scale of its speeds takes up a little shear too."""
        return HIDDEN_SHEAR[0] < self.peclet < HIDDEN_SHEAR[1] and not self.flow

    @property
    def sectors(self) -> int:
        """Into which each ring must be cut, so that the fit can tell decay along a flow from decay across it."""
        return SECTORS * (1 + self.strongly_sheared) if self.shows_shear or self.could_hide_shear else 1

    def usable_modes(self, spectrum: Spectrum, drift: Array) -> Spectrum:
        """Under a strong shear, only the modes that lie most nearly across the flow, which it barely touches."""
        if not self.strongly_sheared:
            return spectrum
        grid = spectrum.grid
        along, kept = np.abs(drift @ [grid.qx, grid.qy]) / np.sqrt(grid.q2), np.ceil(ACROSS * grid.counts).astype(int)
        ranked = np.lexsort((along, grid.per_mode(np.arange(len(kept)))))
        index = np.concatenate([ranked[start : start + count] for start, count in zip(grid.starts, kept, strict=False)])
        return replace(spectrum, modes=spectrum.modes.take(index, axis=1), grid=grid._picked(index, kept))

    @property
    def decisions(self) -> tuple[Decision, ...]:
        found = self.patchiness
        if np.isnan(found.score):
            outcome = "The video is too short, too slow or too sparse to tell."
        elif found.found:
            outcome = f"The rate varies over the frame by {found.spread:.0%}, so the intervals were widened."
        else:
            outcome = f"No: the rate varies by {found.spread:.0%}."
        question = "Does the sample differ from place to place?"
        patches = Decision(question, found.score, patchiness.MIN_SCORE, outcome, found.found)
        outcome = "Only the third of the modes that lie most nearly across the flow was used."
        across = Decision("Does shear hide the motion along the flow?", self.shear_score, STRONG_SHEAR, outcome, True)
        return (patches, across) if self.strongly_sheared else (patches,)


def look_at_places(spectrum: Spectrum, signal: Signal, stage: StagePath, usable: Array, gain: Array) -> Places:
    if not (band := choose_band(spectrum, signal, stage, usable, gain)):
        return Places()
    cells = measure_cells(band)
    score, flow = find_flow(band, cells)
    flows = stage.followed_speed > 0 or (stage.unsteady and stage.drift_score > STEADY)
    shear, peclet = (shear_score(band, stage.velocity), peclet_number(band, stage.velocity)) if flows else (np.nan, 0.0)
    patches = find_patchiness(band, cells, flow, shear > MIN_SHEAR_SCORE, spectrum.appearance.spots)
    if patches.found and flow:  # places that differ in both ways pass for shear, and only a map can part them
        return Places(score, flow, patchiness=patches)
    return Places(score, flow, shear, peclet, patches)
