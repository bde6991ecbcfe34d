# About ten minutes on two cores for SEAD-U-Net, test included.
extends: hour.yaml
budget: cpu
trainer:
  max_steps: 500
model:
  init_args:
    keep: last # validation on few images often selects an epoch before the decay
data:
  init_args:
    steps_per_epoch: 125
for_recipe:
  fusion:
    trainer:
      max_steps: 400
    data:
      init_args:
        steps_per_epoch: 200
  hairline:
    trainer:
      max_steps: 2400
    data:
      init_args:
        steps_per_epoch: 800
  classification:
    model:
      init_args:
        keep: best
