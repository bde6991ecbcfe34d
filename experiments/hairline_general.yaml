# Hairline on DeepCrack, Crack500 and crack-free CCIC images, with synthetic augmentation.
extends: [base/hairline_recipe.yaml, nets/hairline.yaml]
trainer:
  max_steps: 18000
  # The validation images do not predict the scores on other surfaces.
  check_val_every_n_epoch: 9
data:
  class_path: crackseg.data.ManySurfaces
  init_args:
    batch_size: 8
    crop_size: 160
    steps_per_epoch: 2000
    augmentation:
      on_crack: 0.6
      zoom: 1.5
      lighting: 1.3
      scenes: 0.6
