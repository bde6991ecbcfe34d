extends: [../base/sead_recipe_deepcrack.yaml, ../nets/vgg16_unet.yaml]
