# How most crack projects train: Adam at 2e-4 with cosine decay, Dice, and 256 px crops in fp32.
budget: full
trainer:
  max_epochs: -1
  max_steps: 600
  precision: 32-true
model:
  class_path: crackseg.training.segmenter.Segmenter
  init_args:
    schedule:
      class_path: crackseg.training.schedules.CosineDecay
    learning_rate: 0.0002
data:
  class_path: crackseg.data.DeepCrack
  init_args:
    batch_size: 8
    crop_size: 256
    steps_per_epoch: 200
