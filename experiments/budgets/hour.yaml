# About an hour on two cores for each paper's own net, test included.
# Many small crops give a higher F1 in that time than a few large ones.
budget: hour
trainer:
  max_epochs: -1
  max_steps: 4000
  check_val_every_n_epoch: 1
model:
  init_args:
    learning_rate: 0.002
    pretrained_rate: 0.1
data:
  init_args:
    batch_size: 16
    crop_size: 64
    steps_per_epoch: 500
for_recipe:
  fusion:
    trainer:
      max_steps: 1600
    model:
      init_args:
        pretrained_rate: 0.03
        schedule:
          class_path: crackseg.training.schedules.PolynomialDecay
          init_args:
            warmup: 0.03
    data:
      init_args:
        batch_size: 8
        crop_size: 96
        steps_per_epoch: 800
        augmentation:
          on_crack: 0.5
  hairline:
    trainer:
      max_steps: 20000
    model:
      init_args:
        pretrained_rate: 0.2
    data:
      init_args:
        batch_size: 8
        crop_size: 160
        steps_per_epoch: 2000
  classification:
    model:
      init_args:
        learning_rate: 0.001
