# aiuq run configs/calibrate/example_2.yaml
# Gu's Example 2: the model lacks a smooth term. Simulated with theta = 1. Try --method gasp, l2 and ls.
command: calibrate
input: ../../sample_data/tables/simulated_example_2.csv
model: theta * g1
x: x # the input of the discrepancy
start: {theta: 2}
method: sgasp
