# aiuq run configs/fit.yaml
# Every option of `aiuq fit` is a key here. Paths start from this file's folder.
input: ../sample_data/gel.tif
model: fbm # bm, fbm, ou, ou_fbm, free and more: see docs/models.md

# The calibration comes from the file unless it is given. Each value needs its unit.
# pixel_size: 0.1um
# frame_interval: 20ms
exposure: 0 # fitted if it is unknown, which widens the intervals

frames: 0:120 # from 0; the last number is left out
# roi: 0,0,96,96 # x, y, width, height
level: 0.95
