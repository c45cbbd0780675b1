# aiuq run configs/own_model.yaml
# A model of your own, in um and s. Use `isf` with q and t for a model of the scattering function.
input: ../sample_data/gel.tif
msd: plateau * (1 - exp(-(t / tau)^0.6))
start:
  plateau: 1
  tau: 10
bounds:
  tau: 0.01:1000
