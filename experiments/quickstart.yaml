# A narrow SEAD-U-Net on generated cracks: under a minute on two cores, with nothing to download.
extends: [base/sead_recipe.yaml, nets/sead.yaml]
budget: quickstart
trainer:
  max_epochs: 8
  check_val_every_n_epoch: 1
model:
  init_args:
    net:
      init_args:
        width: 8
    learning_rate: 0.01
data:
  class_path: crackseg.data.GeneratedCracks
  init_args:
    batch_size: 8
    crop_size: 64
    steps_per_epoch: 35
    augmentation:
      on_crack: 0.75
