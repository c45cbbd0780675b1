"""Warnings about a recording and about a fit. Each is one sentence of fact and advice; see docs/warnings.md."""

from collections.abc import Iterator

import numpy as np

from aiuq_cli.models.scale import Scale
from aiuq_cli.numerics.arrays import Array
from aiuq_cli.scattering.estimate.fit import Fit
from aiuq_cli.scattering.estimate.shared_motion import vibration_share
from aiuq_cli.scattering.likelihood import checks
from aiuq_cli.scattering.likelihood.maximum import Maximum
from aiuq_cli.scattering.likelihood.terms.codec import CodecLag
from aiuq_cli.scattering.likelihood.terms.noise import ColouredNoise
from aiuq_cli.scattering.modes.appearance import MIN_SATURATED
from aiuq_cli.scattering.recording.survey import Survey
from aiuq_cli.support.notices import Notice

DRIFT_SCORE = 6.0
SURPRISE = 3.4  # the score of a check that warns: about one sound video in three thousand
MIN_MISFIT = 0.02  # of the MSD
MIN_LOST = 0.02  # of the steps
MIN_FLICKER = 0.005
MIN_SHAKING = 0.05  # of the MSD
MIN_COLOURED = 0.1  # of the signal; the noise of codecs and scanners is ten times fainter
MIN_CHANGE = 0.08  # of the MSD over time; more with bleaching, whose correction makes the noise grow


def listed(frames: Array) -> str:
    return ", ".join(map(str, frames[:5])) + f" and {len(frames) - 5} more" * (len(frames) > 5)


def frame_notices(survey: Survey, numbers: range, gaps: Array, widened: bool) -> Iterator[Notice]:
    """`numbers` are the surveyed frames as the file counts them."""
    number = np.array(numbers)
    if len(survey.frames.blank):
        yield Notice(
            "blank_frames",
            f"Blank frames ({listed(number[survey.frames.blank])}) break the video; check the shutter and the light.",
        )
    if len(survey.frames.repeated):
        yield Notice(
            "repeated_frames",
            f"Frames that repeat the one before ({listed(number[survey.frames.repeated])}) break the video;"
            " export it at the rate at which it was recorded.",
        )
    if len(steps := np.union1d(gaps, survey.frames.jumps)):
        yield Notice(
            "dropped_frames",
            f"A gap or a jump after frame {listed(number[steps])} breaks the video; if frames were dropped, record to a"
            " faster disk or at a lower rate.",
        )
    elif survey.frames.suspected > MIN_LOST:
        done = "so the intervals are widened" if widened else "and this method does not allow for it"
        yield Notice(
            "dropped_frames",
            f"Some steps look as if a frame was lost in them, which would make the MSD too high, {done}; record with"
            " time stamps, or to a faster disk.",
        )


def recording_notices(survey: Survey, scale: Scale, corrected: bool, drifts: bool) -> Iterator[Notice]:
    done = "was corrected" if corrected else "was not corrected by this method"
    if survey.stage.drift_score > DRIFT_SCORE and drifts and (survey.stage.is_followed or not corrected):
        x, y = survey.stage.velocity * scale.length / scale.time
        yield Notice(
            "drift",
            f"The sample drifts at ({x:.3g}, {y:.3g}) {scale.length_unit}/{scale.time_unit} in (x, y), which {done};"
            " seal the sample and let the stage settle, or fit --model flow if the flow is the signal.",
        )
    if survey.appearance.saturated > MIN_SATURATED:
        overlaps = f", so overlapping particles hide each other, which {done}" * (not survey.lone)
        yield Notice(
            "saturation",
            f"{survey.appearance.saturated:.1%} of the pixels are at the camera's limit{overlaps}; for narrower"
            " intervals, lower the light, the gain or the exposure.",
        )
    if survey.light.fading:
        trend = "fades" if survey.light.fading > 0 else "grows"
        yield Notice(
            "bleaching",
            f"The signal {trend} by {abs(survey.light.fading):.0%} over the video, which {done}; use less light if it"
            " is bleaching.",
        )
    if survey.light.flicker > MIN_FLICKER:
        yield Notice(
            "flicker",
            f"The light flickers by {survey.light.flicker:.1%}, which {done}; use a steadier lamp and shut out the"
            " room's light.",
        )
    if survey.appearance.interlaced:
        yield Notice(
            "interlacing",
            f"Odd and even rows were shot at different times, which {done}; for narrower intervals, record in"
            " progressive mode.",
        )


def _pace_notices(best: Maximum) -> Iterator[Notice]:
    decay = 1 - best.isf
    if decay[0, 1] - decay[0, 0] > 0.5 * (1 - decay[0, 0]):
        yield Notice(
            "too_fast",
            "Even the largest scales lose half their correlation in one frame; raise the frame rate, or lower"
            " the magnification.",
        )
    if best.barely_rearranges:
        yield Notice(
            "too_slow",
            "The sample barely rearranges during the video, so contrast and motion are hard to tell apart; record for"
            " longer, or give --background none if nothing in the image stands still.",
        )


def _coloured_share(best: Maximum) -> float:
    """The noise beyond the white floor, over the signal, at the middle of the moving variance."""
    ring, likelihood = best.middle_ring, best.likelihood
    excess = abs(likelihood.noise(best.x)[ring] - 2 * best.problem.survey.appearance.noise)
    return excess / likelihood.amplitude(best.x)[ring] if best.setup.term(ColouredNoise) else 0.0


def fit_notices(best: Maximum, fit: Fit) -> Iterator[Notice]:
    problem, sandwich = best.problem, best.sandwich
    yield from _pace_notices(best)
    if (share := vibration_share(best, fit.estimate)) > MIN_SHAKING:
        yield Notice(
            "vibration",
            f"The sample shakes or wanders as a whole, which makes up to {share:.0%} of the MSD and"
            " was taken out; damp the table and let the stage settle.",
        )
    check, model = checks.across_time(sandwich), problem.model
    particles = best.effective_particles
    turnover = 3 / particles**0.5 if model.particles else 0  # unlike particles come and go
    if check.score > SURPRISE and check.size > MIN_CHANGE + abs(problem.survey.light.fading) / 3 + turnover:
        yield Notice(
            "changing",
            f"The MSD changes by about {check.size:.0%} from one part of the video to another, so this is an average;"
            " follow it with aiuq series, or choose a steady part with --frames.",
        )
    shape = checks.across_lags(sandwich)
    bent = fit.model_is_wrong  # which makes the rings disagree too
    even = best.even_steps.score > SURPRISE and best.even_steps.size > MIN_MISFIT
    by_codec = even and best.setup.term(CodecLag)  # which speeds the decay at high q just as straight runs do
    if (patches := problem.survey.places.patchiness).found:
        yield Notice(
            "heterogeneous",
            f"Parts of the frame move from {patches.slowest:.2g} to {patches.fastest:.2g} times as fast as the mean, so"
            " this is an average and the intervals are widened.",
        )
    elif by_codec:
        yield Notice(
            "q_dependence",
            "Fine detail changes faster than the model allows, so the intervals are widened; compression does that, and"
            " so do straight runs, so fit the uncompressed video, or --model swimmers if the particles swim.",
        )
    elif (check := checks.across_rings(sandwich, sandwich.size_step)).score > SURPRISE and not (
        problem.survey.lone or bent
    ):
        yield Notice(
            "q_dependence",
            f"The rate is not proportional to q squared (bands of q differ by {check.size:.1%}), so the intervals are"
            " widened; suspect crowding, mixed sizes or compression, and try --q-range or another model.",
        )
    elif fit.outer_rings_differ and not bent and shape.score <= SURPRISE:
        yield Notice(
            "q_dependence",
            "Fine detail gives another MSD than coarse detail, so only the coarse was fitted; suspect mixed sizes, in"
            " which case this shows the larger particles, and try --q-range or another model.",
        )
    if even and not by_codec:
        yield Notice(
            "not_gaussian",
            "The steps are more alike in length than random ones, so the MSD is too low by about"
            f" {best.even_steps.size:.0%} and the intervals are widened; for straight runs, fit --model swimmers.",
        )
    if model.roughness is None and (shape.score > SURPRISE or bent) and shape.size > MIN_MISFIT:
        yield Notice(
            "misfit",
            f"The model misses the shape of the MSD by about {shape.size:.0%}, so the intervals are widened; try aiuq"
            " compare or --model free.",
        )
    elif (share := _coloured_share(best)) > MIN_COLOURED:
        yield Notice(
            "misfit",
            f"Noise that varies with q takes {share / (1 + share):.0%} of the signal, which a dim colour image can"
            " explain, but so can fast motion that the model lacks; try aiuq compare or --model free.",
        )
