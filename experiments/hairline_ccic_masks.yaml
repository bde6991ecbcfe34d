# Hairline on CCIC images with your masks.
extends: [base/hairline_recipe.yaml, nets/hairline.yaml]
trainer:
  max_steps: 2400
data:
  class_path: crackseg.data.Folder
  init_args:
    name: ccic_masks
    batch_size: 8
    crop_size: 160
    steps_per_epoch: 800
    augmentation:
      on_crack: 0.6
      zoom: 1.3
      lighting: 1.3
