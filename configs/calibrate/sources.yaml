# aiuq run configs/calibrate/sources.yaml
# Five sources, each with a bias of its own. Simulated with theta = pi / 2.
command: calibrate
input: ../../sample_data/tables/simulated_sources.csv
model: sin(theta * x)
source: source
start: {theta: 1}
method: sgasp
