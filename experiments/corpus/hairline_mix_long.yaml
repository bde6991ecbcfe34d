# Stage 4 of the shipped model: a longer schedule with a smaller fraction of wide gaps.
extends: hairline_mix_start.yaml
seed_everything: 3
trainer:
  max_steps: 5000
model:
  init_args:
    start_from: runs/shipped/hairline_mix
    learning_rate: 0.0008
    net:
      init_args:
        least_support: 500.0
data:
  init_args:
    wide_gap_fraction: 0.05
