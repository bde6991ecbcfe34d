extends: [../base/sead_recipe_ccic_masks.yaml, ../nets/vgg16_unet.yaml]
