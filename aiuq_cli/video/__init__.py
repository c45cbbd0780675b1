"""Reading videos: one reader a format, the choice of frames, and the calibration."""
