# aiuq run configs/published.yaml
# The estimator as it was published. This video's dirt and open edges bias it.
input: ../sample_data/gel.tif
model: fbm
method: published
particles: 30
q_range: reduced
