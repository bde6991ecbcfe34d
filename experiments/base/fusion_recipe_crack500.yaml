extends: fusion_recipe.yaml
data:
  class_path: crackseg.data.Crack500
  init_args:
    batch_size: 16
    crop_size: 256
    five_crops:
      size: 256
      min_crack_pixels: 1000
      mirror: false
