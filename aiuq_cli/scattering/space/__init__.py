"""Where things are in the frame: what is not the sample, and how the sample differs from place to place."""
