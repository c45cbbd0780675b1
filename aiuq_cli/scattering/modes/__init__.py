"""From frames to Fourier modes: the window, the transform and the rings."""
