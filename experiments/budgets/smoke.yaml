# Shows that an experiment runs from end to end, within about a minute. Its scores mean nothing.
budget: smoke
trainer:
  max_epochs: -1
  max_steps: 4
  check_val_every_n_epoch: 1
  limit_val_batches: 1
  limit_test_batches: 2
model:
  init_args:
    pretrained: false
data:
  init_args:
    batch_size: 4
    crop_size: 64
    steps_per_epoch: 2
for_recipe:
  fusion:
    data:
      init_args:
        crop_size: 96
        steps_per_epoch: 4
