extends: sead_recipe.yaml
data:
  class_path: crackseg.data.DeepCrack
  init_args:
    batch_size: 8
    crop_size: 256
    augmentation:
      on_crack: 0.5
