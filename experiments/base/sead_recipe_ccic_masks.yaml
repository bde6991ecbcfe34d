# The authors' 740 masks are not public. Put yours into $CRACKSEG_DATA/ccic_masks/masks, and
# their images into images/ beside it.
extends: sead_recipe.yaml
data:
  class_path: crackseg.data.Folder
  init_args:
    name: ccic_masks
    batch_size: 8
    crop_size: 224
    augmentation:
      on_crack: 0.5
