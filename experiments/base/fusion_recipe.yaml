# How the fusion paper trains: 50 epochs of Adam, halving the rate after every fifth.
recipe: fusion
budget: paper
trainer:
  max_epochs: 50
model:
  class_path: crackseg.training.segmenter.Segmenter
  init_args:
    loss:
      class_path: crackseg.training.losses.BCEDiceLoss
      init_args:
        bce_weight: 0.2
    schedule:
      class_path: crackseg.training.schedules.StepDecay
      init_args:
        stages: 10
        gamma: 0.5
    learning_rate: 0.00001
