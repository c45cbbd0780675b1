"""A paragraph for a paper's methods section, from a stored result."""

from collections.abc import Iterator
from typing import Any

from aiuq_cli.models.catalogue import MODELS
from aiuq_cli.report.text import pretty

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


def _sentences(result: dict[str, Any]) -> Iterator[str]:
    settings, video, rings = result["settings"], result["video"], result["rings"]
    scales = [
        f"{video[key]:.4g} {unit}"
        for key, unit in (("pixel_size_um", "µm a pixel"), ("frame_interval_s", "s a frame"))
        if video[key]
    ]
    size = ", ".join([f"{video['frames']} frames of {video['width']} × {video['height']} pixels", *scales])
    yield f"The video ({size}) was analysed with aiuq {result['versions']['aiuq']}."
    model = (
        MODELS[result["model"]].summary
        if result["model"] in MODELS
        else settings["msd"] or settings["isf"] or "an MSD of no assumed form"
    )
    method, (low, high) = settings["method"], rings["q_range"]
    source = f" (AIUQ; {CITATION})" * (not method.startswith("ddm"))
    yield (
        f"{METHODS[method]}{source}, over {rings['used']} rings from q = {low:.3g} to {high:.3g}"
        f" {pretty(rings['q_unit'])}."
    )
    yield f"The model was {model}{', along two axes' * (settings['anisotropy'] != 'none')}."
    if method == "aiuq":
        exposure = result["exposure"]
        yield (
            "A static background was removed by differencing frames."
            if settings["background"] == "static"
            else "The image was taken to have no static background."
        )
        yield "Motion blur was modelled, with the exposure " + (
            "fitted." if exposure["fitted"] else f"set to {exposure['estimate']:.3g} {exposure['unit']}."
        )
        if "limit" in exposure:
            yield "The roundness of the particles' images limited it to {limit:.2g} {unit}.".format(**exposure)
        if result["drift"]["removed"]:
            yield "A uniform drift was measured and removed."
        if any(warning["code"] == "vibration" for warning in result["warnings"]):
            yield "The unsteady motion of the sample as a whole was measured and taken out of the MSD."
    if settings["temperature"]:
        known = (
            f"a particle radius of {settings['radius']}"
            if settings["radius"]
            else f"the viscosity {settings['viscosity']}"
        )
        yield pretty(
            f"Material properties follow from the generalised Stokes–Einstein relation, with {known} at"
            f" {settings['temperature']}."
        )
    yield f"The {100 * result['level']:g} % intervals {INTERVALS[result['method']].format(**settings)}."


def methods_paragraph(result: dict[str, Any]) -> str | None:
    return " ".join(_sentences(result)) if result["command"] in ("fit", "sample") else None
