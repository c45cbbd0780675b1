# aiuq run configs/calibrate/mogi.yaml
# A magma chamber from five simulated interferograms, in m and m/year. The truth is 500, 1000, 2000 and 0.03.
command: calibrate
input: ../../sample_data/tables/simulated_mogi.csv
model: >
  (1 - poisson) * inflow * year / pi
  * ((east - x0) * look_east + (north - y0) * look_north + depth * look_up)
  / ((east - x0)^2 + (north - y0)^2 + depth^2)^1.5
y: velocity
x: [east, north]
source: image
set: {year: 31557600, poisson: 0.28} # the data fix only (1 - poisson) * inflow
bounds: {x0: "-2000:3000", y0: "-2000:5000", depth: "500:6000", inflow: "0:0.15"}
method: sgasp
