# aiuq simulate water.tif --config configs/simulate_water.yaml
# Beads of radius 0.5 um in water at 25 C, on a drifting stage. This makes sample_data/water.tif.
model: bm
set:
  D: 0.49 # um^2/s
frames: 100
size: 80
pixel_size: 0.2um
frame_interval: 40ms
exposure: 20ms
particles: 25
open_edges: true
drift_x: 2
seed: 2
