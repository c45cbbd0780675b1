# aiuq simulate gel.tif --config configs/simulate_gel.yaml
# Beads in a weak gel, with what a lab adds. This makes sample_data/gel.tif.
model: fbm
set:
  sigma2: 0.25 # um^2/s^alpha
  alpha: 0.6
frames: 120
size: 96
pixel_size: 0.1um
frame_interval: 20ms
particles: 30
open_edges: true
stuck: 8
uneven_light: 1.5
seed: 1
