# Hairline on Crack500's training images alone. Synthetic scenes help it generalize.
extends: [base/hairline_recipe.yaml, nets/hairline.yaml]
trainer:
  max_steps: 6000
data:
  class_path: crackseg.data.Crack500
  init_args:
    batch_size: 8
    crop_size: 160
    steps_per_epoch: 2000
    augmentation:
      on_crack: 0.5
      zoom: 1.4
      lighting: 1.5
      scenes: 0.4
