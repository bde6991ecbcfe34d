extends: [../base/sead_recipe_deepcrack.yaml, ../nets/se_unet.yaml]
