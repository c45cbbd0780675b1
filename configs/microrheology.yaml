# aiuq run configs/microrheology.yaml
# The MSD with no assumed form, the moduli that follow from it, and a page of figures.
input: ../sample_data/gel.tif
model: free
exposure: 0
temperature: 25C
radius: 0.5um
radius_error: 10nm # a standard deviation
report: true
