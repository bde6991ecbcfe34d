# Hairline on DeepCrack's training images alone.
extends: [base/hairline_recipe.yaml, nets/hairline.yaml]
trainer:
  max_steps: 2400
model:
  init_args:
    threshold: 0.15 # the best on the validation images, at their own size and enlarged
data:
  class_path: crackseg.data.DeepCrack
  init_args:
    batch_size: 8
    crop_size: 160
    steps_per_epoch: 800
    augmentation:
      on_crack: 0.6
      zoom: 1.7
      lighting: 1.4
      scenes: 0.25
