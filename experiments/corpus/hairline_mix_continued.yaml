# Stage 2 of the shipped model: new crops at a lower rate, with suppression switched on.
extends: hairline_mix_start.yaml
seed_everything: 1
trainer:
  max_steps: 800
model:
  init_args:
    start_from: runs/shipped/hairline_mix_start
    learning_rate: 0.0004
    net:
      init_args:
        least_support: 500.0 # 300 and 1000 bracket it on the validation images
