extends: [../base/sead_recipe_deepcrack.yaml, ../nets/cbam_unet.yaml]
