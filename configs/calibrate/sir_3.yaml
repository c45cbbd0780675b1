# aiuq run configs/calibrate/sir_3.yaml
# The same epidemic with the three parameters that the data identify. Simulated with 0.02, 0.6 and 0.15.
command: calibrate
input: ../../sample_data/tables/simulated_sir.csv
ode:
  S: delta * N - delta * S - gamma * I * S
  I: gamma * I * S - (r + delta) * I
  R: r * I - delta * R
initial: {S: 900, I: 100, R: 0}
set: {N: 1000}
y: I
start: {gamma: 0.01, r: 0.5, delta: 0.1}
method: dram
