# Hairline learns from the labels and from the teacher, on all sources.
extends: [../base/corpus_recipe.yaml, ../nets/hairline.yaml]
seed_everything: 1
trainer:
  max_steps: 24000
model:
  init_args:
    teacher: runs/full/teacher/seed0
    learning_rate: 0.002
    pretrained_rate: 0.3
    net:
      init_args:
        widths: [16, 32, 48, 64, 96]
        least_support: 0.0
data:
  init_args:
    wide_gap_fraction: 0.05
    steps_per_epoch: 2000
    exclude: []
