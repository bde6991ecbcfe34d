extends: [../base/sead_recipe_deepcrack.yaml, ../nets/convnext_unet.yaml]
