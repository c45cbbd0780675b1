# aiuq run configs/batch.yaml
# Several inputs, a folder of videos or several models make a batch, with one summary.csv.
input: ../sample_data
model: [bm, fbm]
sheet: ../sample_data/samples.csv # settings and notes for each video
out: ../sample_data/batch.aiuq

# On a cluster, give a scheduler's address or a queue. See docs/batch.md.
# scheduler: tcp://head-node:8786
# cluster:
#   type: slurm
#   jobs: 10
#   cores: 4
#   memory: 8GB
#   walltime: 01:00:00
