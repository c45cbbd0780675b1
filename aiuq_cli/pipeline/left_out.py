"""What a result says of the pixels and frames that were not the sample: its warnings and its decisions."""

import math
from collections.abc import Iterator

import numpy as np

from aiuq_cli.numerics.arrays import Array
from aiuq_cli.pipeline.load import Loaded, Repairs
from aiuq_cli.scattering.estimate.diagnostics import listed
from aiuq_cli.scattering.space.aggregates import OUTSHINES
from aiuq_cli.scattering.space.cleaning import Reason
from aiuq_cli.scattering.space.overlays import MIN_PIXELS
from aiuq_cli.support.decisions import Decision
from aiuq_cli.support.frozen import Frozen
from aiuq_cli.support.notices import Notice
from aiuq_cli.video.video import Video

VOIDS = {
    Reason.MISSING: "missing values",
    Reason.MARGIN: "black margins",
    Reason.STUCK: "pixels that never change",
    Reason.FIELD_STOP: "a dark surround",
}
MANY_SPIKES = 0.5  # a frame; any camera has fewer now and then, and nobody need act on those


class LeftOut(Frozen):
    video: Video
    loaded: Loaded
    repairs: Repairs

    def _area(self, reason: Reason) -> Array:
        reasons = self.loaded.cleaning.reasons
        return np.zeros((1, 1), bool) if reasons is None else reasons == reason

    def _extent(self, reason: Reason) -> str:
        """Such as "3% of the frame, in x 4 to 36 and y 4 to 14", in pixels of the file."""
        area, roi, size = self._area(reason), self.video.roi, self.video.settings.bin
        x, y = (
            start + size * (np.flatnonzero(area.any(axis=axis))[[0, -1]] + [0, 1])
            for axis, start in enumerate((roi.x, roi.y))
        )
        return f"{100 * area.mean():.2g}% of the frame, within x {x[0]} to {x[1]} and y {y[0]} to {y[1]}"

    @property
    def _voids(self) -> str:
        shares = {name: self._area(reason).mean() for reason, name in VOIDS.items()}
        return " and ".join(f"{name} ({100 * share:.2g}% of the frame)" for name, share in shares.items() if share)

    @property
    def _torn(self) -> str:
        return listed(np.array(self.video.frames[self.loaded.start : self.loaded.stop])[self.repairs.torn])

    @property
    def _replaced(self) -> str:
        dead, spikes = len(self.loaded.cleaning.dead), int(self.repairs.replaced.sum())
        frames = np.count_nonzero(self.repairs.replaced)
        parts = [f"{dead:,} dead pixels"] * bool(dead) + [f"{spikes:,} lone wild values in {frames:,} frames"] * bool(
            spikes
        )
        return " and ".join(parts)

    def notices(self) -> Iterator[Notice]:
        cleaning = self.loaded.cleaning
        if self._area(Reason.AGGREGATE).any():
            yield Notice(
                "aggregate",
                f"An object {cleaning.brightest:.0f} times as bright as the sample was left out"
                f" ({self._extent(Reason.AGGREGATE)}); filter or sonicate the sample, or give --artefacts keep if it"
                " belongs.",
            )
        if cleaning.roaming:
            yield Notice(
                "aggregate",
                f"An object {cleaning.brightest:.0f} times as bright as the sample crosses most of the frame, so it"
                " could not be left out and the result is largely its own; avoid it with --frames or --roi.",
            )
        if self._area(Reason.TEXT).any():
            yield Notice(
                "burnt_in_text",
                f"A clock or a counter was left out ({self._extent(Reason.TEXT)}); export the video without it.",
            )
        if self._voids:
            yield Notice(
                "blank_area",
                f"The fit leaves out {self._voids}; check the tinted part of the frame in the report, and give"
                " --artefacts keep if it is the sample.",
            )
        if cleaning.signed:
            yield Notice(
                "bad_pixels",
                "The darkest pixels have wrapped round to the largest integers, and were read as negative; subtract"
                " the offset in a signed or floating-point type.",
            )
        elif self.repairs.replaced.mean() > MANY_SPIKES:
            yield Notice(
                "bad_pixels",
                f"{self._replaced} were replaced by their neighbours' median; check the camera for hot pixels.",
            )
        if len(self.repairs.torn):
            yield Notice(
                "torn_frames",
                f"Frames with rows left over from an earlier one ({self._torn}) were left out; lower the frame rate,"
                " or give the camera a larger buffer.",
            )

    def decisions(self) -> Iterator[Decision]:
        """The searches that found nothing are summed up in one, unless they have a measure of their own."""
        cleaning, found = self.loaded.cleaning, False
        if cleaning.gain != 1 or cleaning.offset:
            outcome = f"Pixels had {cleaning.offset:.6g} subtracted and were multiplied by {cleaning.gain:.3g}."
            yield Decision(
                "Are the values too extreme for single precision?", abs(math.log2(cleaning.gain)), 0, outcome, False
            )
        counted = [
            ("Do parts of the frame show no sample?", self._void_pixels, f"The fit leaves out {self._voids}."),
            ("Have dark pixels wrapped round?", cleaning.signed, "The pixels were read as signed integers."),
            (
                "Are single pixels dead, hot or struck by cosmic rays?",
                len(cleaning.dead) + self.repairs.replaced.sum(),
                f"{self._replaced} were replaced by their neighbours' median.",
            ),
            ("Are frames torn?", len(self.repairs.torn), f"Frames {self._torn} were left out."),
        ]
        for question, count, outcome in counted:
            if count:
                found = True
                yield Decision(question, float(count), 0, outcome, True)
        if self.video.settings.artefacts == "keep":
            return
        if self._area(Reason.TEXT).any():
            outcome = f"It was left out: {self._extent(Reason.TEXT)}."
            yield Decision("Is a clock or a counter burnt in?", cleaning.switching, MIN_PIXELS, outcome, True)
        elif not found:
            outcome = "No margin, gap, field stop, burnt-in text, wild pixel or torn frame was found."
            yield Decision("Did the camera or the file add anything?", 0, 0, outcome, False)
        masked = bool(self._area(Reason.AGGREGATE).any())
        yield Decision("Does an aggregate outshine the sample?", cleaning.brightest, OUTSHINES, self._verdict, masked)

    @property
    def _void_pixels(self) -> int:
        return sum(int(np.count_nonzero(self._area(reason))) for reason in VOIDS)

    @property
    def _verdict(self) -> str:
        if self._area(Reason.AGGREGATE).any():
            return f"It was left out: {self._extent(Reason.AGGREGATE)}."
        if self.loaded.cleaning.roaming:
            return "It crosses too much of the frame to be left out."
        if self.loaded.cleaning.brightest > OUTSHINES:
            return "No: the bright objects are too many, too large or too alone not to be the sample."
        return "No object stands out."
