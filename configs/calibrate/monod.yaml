# aiuq run configs/calibrate/monod.yaml
# Monod's law of growth, with the data of Smith's talk.
command: calibrate
input: ../../sample_data/tables/monod.csv
model: a * x / (b + x)
start: {a: 0.1, b: 50}
bounds: {a: "0:", b: "0:"}
method: dram
quantity: {initial_slope: a / b}
