# Short runs for a GPU: the papers' batches and crops, for fewer steps.
budget: gpu
trainer:
  max_epochs: -1
  max_steps: 600
  check_val_every_n_epoch: 1
model:
  init_args:
    learning_rate: 0.002
    pretrained_rate: 0.1
    keep: last
data:
  init_args:
    steps_per_epoch: 150
for_recipe:
  fusion:
    trainer:
      check_val_every_n_epoch: 4
    model:
      init_args:
        pretrained_rate: 0.03
        schedule:
          class_path: crackseg.training.schedules.PolynomialDecay
          init_args:
            warmup: 0.03
  hairline:
    model:
      init_args:
        pretrained_rate: 0.2
  classification:
    model:
      init_args:
        learning_rate: 0.001
        keep: best
