# aiuq run configs/calibrate/height_weight.yaml
# Heights and weights from the 1975 World Almanac, as Smith's talk gives them.
command: calibrate
input: ../../sample_data/tables/height_weight.csv
model: q1 + q2 * (height / 12) + q3 * (height / 12)^2
y: weight
start: {q1: 0, q2: 0, q3: 0}
