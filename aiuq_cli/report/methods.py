"""A paragraph for a paper's methods section, from a stored result."""

from collections.abc import Iterator

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.report.text import pretty
from aiuq_cli.results.fit import FitResult, Rings
from aiuq_cli.results.groups import GroupsResult
from aiuq_cli.results.result import Recording, Result

CITATION = "Gu, He, Liu and Luo, arXiv:2309.02468"
METHODS = {
    "aiuq": "Frames were windowed and Fourier-transformed, and the modes were fitted by maximum marginal likelihood",
    "published": "The Fourier modes were fitted by the published maximum marginal likelihood estimator",
    "ddm-fixed": "The image structure function was fitted by least squares at each q, with A and B fixed beforehand",
    "ddm-opt": "The image structure function was fitted by least squares at each q, together with A and B",
}
INTERVALS = {
    "aiuq": "are likelihood-ratio intervals, calibrated by a sandwich estimate over batches of frames",
    "dram": (
        "are credible intervals, sampled by DRAM from the likelihood with its curvature adjusted to a sandwich estimate"
    ),
    "published": "join the error from the rings' width with the asymptotic error for {particles} particles",
    "ddm-fixed": "are those of the mean over q",
    "ddm-opt": "are those of the mean over q",
}


def _recording(video: Recording) -> str:
    scales = ((video.pixel_size_um, "µm a pixel"), (video.frame_interval_s, "s a frame"))
    known = [f"{value:.4g} {unit}" for value, unit in scales if value]
    return ", ".join([f"{video.frames} frames of {video.width} × {video.height} pixels", *known])


def _corrections(result: FitResult) -> Iterator[str]:
    """Each term has its own sentence. A result from an earlier release has no terms, and says this much."""
    yield from (term.description for term in result.terms)
    if result.terms or not (exposure := result.exposure):
        return
    static = result.settings["background"] == "static"
    yield "A static background was removed by differencing frames." if static else "No background was removed."
    value = "fitted" if exposure.fitted else f"set to {exposure.estimate:.3g} {exposure.unit}"
    yield f"Motion blur was modelled, with the exposure {value}."
    if exposure.limit is not None:
        yield f"The roundness of the particles' images limited it to {exposure.limit:.2g} {exposure.unit}."
    if any(notice.code == "vibration" for notice in result.notices):
        yield "The unsteady motion of the sample as a whole was measured and taken out of the MSD."
    elif result.drift and result.drift.removed:
        yield "A uniform drift was measured and removed."


def _material(result: Result) -> Iterator[str]:
    radius, viscosity, temperature = (result.settings[key] for key in ("radius", "viscosity", "temperature"))
    if any(notice.code == "not_thermal" for notice in result.notices):
        return
    if radius or viscosity:
        known = f"a particle radius of {radius}" if radius else f"the viscosity {viscosity}"
        relation = "the generalised Stokes–Einstein relation"
        yield pretty(f"Material properties follow from {relation}, with {known} at {temperature}.")
    elif temperature:
        yield f"The stiffness of the trap follows from the plateau of the MSD by equipartition, at {temperature}."


def _fit_sentences(result: FitResult, video: Recording, rings: Rings) -> Iterator[str]:
    settings, method, (low, high) = result.settings, result.settings["method"], rings.q_range
    yield f"The video ({_recording(video)}) was analysed with aiuq {result.versions['aiuq']}."
    source = f" (AIUQ; {CITATION})" * (not method.startswith("ddm"))
    yield f"{METHODS[method]}{source}, for wavevectors q from {low:.3g} to {high:.3g} {pretty(rings.q_unit)}."
    own = settings["msd"] or settings["isf"] or "an MSD of no assumed form"
    if found := result.distribution:
        own = f"diffusion with a distribution of D: gamma peaks, {found.peaks} by a likelihood-ratio test"
    model = MODELS[result.model].summary if result.model in MODELS else own
    yield f"The model was {model}{', along two axes' * (settings['anisotropy'] != 'none')}."
    yield from _corrections(result)
    yield from _material(result)
    yield f"The {100 * result.level:g} % intervals {INTERVALS[result.method].format(**settings)}."


def _group_sentences(result: GroupsResult) -> Iterator[str]:
    within, fewest = result.settings["within"], min(group.replicates for group in result.groups.values())
    program = f"aiuq {result.versions['aiuq']} ({CITATION})"
    yield f"{result.quantity} was measured in {len(result.members)} videos with {program}."
    replicate = (
        f"The videos of one {within} were averaged into one replicate" if within else "Each video was a replicate"
    )
    yield f"{replicate}, and each condition had {fewest} or more."
    yield (
        f"Replicates were combined{' on a logarithmic scale' * result.logarithmic} in a random-effects model, with"
        f" Paule and Mandel's estimate of their scatter and {100 * result.level:g} % intervals from Student's t."
    )
    if result.contrasts:
        test = f"a t test paired by {within}" if result.settings["paired"] else "Welch's t test"
        adjusted = ", with Holm's adjustment for multiple comparisons" * (len(result.contrasts) > 1)
        yield f"Each condition was compared with {result.control} by {test}{adjusted}."
    if result.trend:
        yield f"The trend with {result.by} is a random-effects regression through the replicates."


def methods_paragraph(result: Result) -> str | None:
    if isinstance(result, GroupsResult):
        return " ".join(_group_sentences(result))
    if isinstance(result, FitResult) and result.video and result.rings:
        return " ".join(_fit_sentences(result, result.video, result.rings))
    return None
