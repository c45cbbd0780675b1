# aiuq run configs/calibrate/hiv.yaml
# HIV with no treatment, seen in four of six states. Simulated with 0.3, 0.68, 0.0091, 1.22e-4, 9950 and 88.5.
command: calibrate
input: ../../sample_data/tables/simulated_hiv.csv
ode:
  T1: lambda1 - d1 * T1 - k1 * V * T1
  T2: lambda2 - d2 * T2 - k2 * V * T2
  I1: k1 * V * T1 - delta * I1 - m * E * I1
  I2: k2 * V * T2 - delta * I2 - m * E * I2
  V: NT * delta * (I1 + I2) - c * V - (k1 * T1 + k2 * T2) * V
  E: lambdaE + E * (bE * (I1 + I2) / (I1 + I2 + Kb) - dE * (I1 + I2) / (I1 + I2 + Kd) - deltaE)
initial: {T1: 9e5, T2: 4000, I1: 0.1, I2: 0.1, V: 1, E: 12}
set: {lambda2: 31.98, d2: 0.01, k1: 8e-7, m: 1e-5, NT: 100, c: 13, lambdaE: 1, dE: 0.25, Kd: 500, deltaE: 0.1}
y: [log(T1), log(T2), log(V), log(E)] # without a model, these are formulas of the states too
start: {bE: 0.28, delta: 0.7, d1: 0.01, k2: 1e-4, lambda1: 1e4, Kb: 100}
method: dram
quantity: {final_viral_load: V}
