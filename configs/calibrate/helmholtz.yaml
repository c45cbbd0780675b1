# aiuq run configs/calibrate/helmholtz.yaml
# The Helmholtz energy. Simulated with -389.4, 761.3 and 61.5.
command: calibrate
input: ../../sample_data/tables/simulated_helmholtz.csv
model: a1 * P^2 + a11 * P^4 + a111 * P^6
y: energy
start: {a1: -100, a11: 100, a111: 0}
method: dram
