# How Hairline trains. See docs/hairline.md.
recipe: hairline
budget: full
trainer:
  max_epochs: -1
  gradient_clip_val: 1.0
model:
  class_path: crackseg.training.segmenter.Segmenter
  init_args:
    loss:
      class_path: crackseg.training.losses.CropDiceLoss
    schedule:
      class_path: crackseg.training.schedules.PolynomialDecay
      init_args:
        power: 1.0
        warmup: 0.03
    learning_rate: 0.002
    pretrained_rate: 0.2
    weight_decay: 0.01
