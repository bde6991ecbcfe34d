# How the SEAD-U-Net paper trains. It gives the loss, the decay and the 200 epochs;
# docs/nets.md explains the rest.
recipe: sead
budget: paper
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 5 # an epoch is only 34 steps on DeepCrack
model:
  class_path: crackseg.training.segmenter.Segmenter
  init_args:
    loss:
      class_path: crackseg.training.losses.DiceLoss
    schedule:
      class_path: crackseg.training.schedules.PolynomialDecay
      init_args:
        power: 0.9
    learning_rate: 0.001
