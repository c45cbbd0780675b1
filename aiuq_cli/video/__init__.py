"""Reading videos: one reader a format, the choice of frames, and the calibration."""

import logging

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or its complaints would reach stderr
