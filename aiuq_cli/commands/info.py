from collections.abc import Iterator
from typing import Any

from aiuq_cli.commands.options import Call, VideoPath, with_settings
from aiuq_cli.report.text import printable, size, table
from aiuq_cli.settings.schema import AnalysisSettings


def _lines(info: dict[str, Any]) -> Iterator[str]:
    video, file, timing, job = info["video"], info["file"], info["timing"], info["job"]

    def known(name: str, key: str, unit: str = "") -> str:
        if (value := video[key]) is None:
            return "unknown"
        text = value if isinstance(value, str) else f"{value:.6g} {unit}".strip()
        return f"{text} ({video['sources'][name]})"

    rows = [
        ("format", file["format"] + f", image {file['image']}" * bool(file["image"]) + ", lossy" * video["lossy"]),
        ("axes", f"{' '.join(f'{label}{count}' for label, count in file['axes'])}, {file['type']}"),
        ("chosen", f"{video['frames']} frames of {video['width']} × {video['height']}"),
        ("pixel size", known("pixel_size", "pixel_size_um", "um")),
        *([("pixel height", known("pixel_size", "pixel_height_um", "um"))] if "pixel_height_um" in video else []),
        (
            "shortest interval" if video.get("uneven") else "frame interval",
            known("frame_interval", "frame_interval_s", "s"),
        ),
        ("exposure", known("exposure", "exposure_s", "s")),
        ("contrast", known("contrast", "contrast")),
        ("objective NA", known("na", "na")),
        ("wavelength", known("wavelength", "wavelength_um", "um")),
    ]
    if video["condenser_na"] or video["contrast"] in ("brightfield", "phase"):
        rows.append(("condenser NA", known("condenser_na", "condenser_na")))
    if video["sample"] != "auto":
        rows.append(("sample", known("sample", "sample")))
    if rate := file["playback_fps"]:
        rows.append(("playback rate", f"{rate:.6g} fps, used only with --frame-interval playback"))
    if file["pixel_aspect"] != 1 and "pixel_height_um" not in video:
        rows.append(("pixel shape", f"{file['pixel_aspect']:.4g} times as high as wide (the container)"))
    stamps = "steps from {shortest_s:.4g} to {longest_s:.4g} s" if timing["stamps"] else "no time stamps"
    spacing = ", uneven" if not timing["even"] else ", jitter {jitter:.1%}" * timing["stamps"]
    rows.append(("timing", f"{(stamps + spacing).format(**timing)}; {len(timing['gaps_after'])} gaps"))
    rows.append(
        (
            "job",
            f"{size(file['bytes'])} on disk, {job['pixels'] / 1e6:.3g} million pixels, at most"
            f" {size(job['memory_bytes'])} of memory",
        )
    )
    yield from (printable(file["path"]), *table(rows))
    reasons = [doubt["why"] for doubt in info["distrusted"]]
    yield from (printable(f"Distrusted: {why}") for why in reasons)
    warnings = (warning for warning in info["warnings"] if warning["message"] not in reasons)
    yield from (printable("Warning ({code}): {message}".format(**warning)) for warning in warnings)
    if info["obstacle"]:
        yield f"Before a fit: {printable(info['obstacle'])}"


@with_settings(AnalysisSettings)
def command(video: VideoPath, call: Call[AnalysisSettings]) -> None:
    """No pixels are analysed, and nothing is written."""
    from aiuq_cli.analyses.info import video_info

    info = video_info(video, call.settings)
    call.show(info, _lines(info))
