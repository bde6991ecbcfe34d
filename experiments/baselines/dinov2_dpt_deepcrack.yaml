extends: [../base/sead_recipe_deepcrack.yaml, ../nets/dinov2_dpt.yaml]
