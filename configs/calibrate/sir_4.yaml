# aiuq run configs/calibrate/sir_4.yaml
# An epidemic in which only the product of gamma and k matters. Simulated with 0.2, 0.1, 0.6 and 0.15.
command: calibrate
input: ../../sample_data/tables/simulated_sir.csv
ode:
  S: delta * N - delta * S - gamma * k * I * S
  I: gamma * k * I * S - (r + delta) * I
  R: r * I - delta * R
  burden: R # its last value is the integral of R
initial: {S: 900, I: 100, R: 0, burden: 0}
set: {N: 1000}
y: I
start: {gamma: 0.1, k: 0.1, r: 0.5, delta: 0.1}
bounds: {gamma: "0:1", k: "0:1", r: "0:1", delta: "0:1"}
quantity: {contact_rate: gamma * k, recovered: burden}
sensitivity: true
