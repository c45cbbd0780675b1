"""Reading videos: one reader a format, the choice of frames, and the calibration."""

import logging

for _library in ("tifffile", "czifile", "liffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())  # or its complaints would reach stderr
