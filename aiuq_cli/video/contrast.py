"""From the names that file formats give to a channel's imaging mode, to one of our four contrasts."""

import re

# The first match decides. Files name a transmitted-light channel "wide field" too, or after the confocal head that
# scanned it, so the transmitted modes come first. None marks a mode whose image is formed in some other way.
PATTERNS: tuple[tuple[str, str | None], ...] = (
    (r"\bdic\b|dicontrast|darkfield|\bdf\b|hoffman|oblique|polari|\bpol\b", None),
    (r"phase|\bph\b", "phase"),
    (r"brightfield|\bbf\b", "brightfield"),
    (r"transmi|tirf|totalinternal|structured|sim\b|spim|lightsheet", None),
    (r"confocal|spinningdis[ck]|multiphoton|sweptfield|\bsora\b", "confocal"),
    (r"widefield", "widefield"),
)


def contrast_named(*names: object) -> str | None:
    """`names` are all that the file says of one channel: acquisition mode, contrast method, illumination."""
    text = " ".join(str(name).casefold() for name in names if name)
    return next((contrast for pattern, contrast in PATTERNS if re.search(pattern, text)), None)
