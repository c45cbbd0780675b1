"""The microscope, as far as it decides how motion through the focus shows in the images."""

from aiuq_cli.support.frozen import Frozen

CONTRASTS = ("widefield", "confocal", "brightfield", "phase")
SAMPLES = ("auto", "bulk", "planar")
APERTURE_LIMITS = (0.01, 1.7)  # no objective on sale has more
WAVELENGTH_LIMITS_UM = (0.2, 2.0)  # from the ultraviolet to the near infrared


class Optics(Frozen):
    """None stands for unknown."""

    aperture: float | None = None  # the objective's numerical aperture
    wavelength_um: float | None = None  # of the detected light, in vacuum
    contrast: str | None = None  # one of CONTRASTS; widefield and confocal mean fluorescence
    condenser_aperture: float | None = None  # the numerical aperture of transmitted illumination
    sample: str = "auto"  # one of SAMPLES; in a planar sample nothing moves through the focus
