# The SEAD-U-Net paper's Table 1. It gives the split, and nothing of the training.
recipe: classification
budget: paper
trainer:
  max_epochs: 10
model:
  class_path: crackseg.training.classifier.Classifier
  init_args:
    loss:
      class_path: torch.nn.BCEWithLogitsLoss
    learning_rate: 0.001
data:
  class_path: crackseg.data.CCIC
  init_args:
    batch_size: 32
    crop_size: 227
    test_fraction: 0.25
    val_fraction: 0.03
