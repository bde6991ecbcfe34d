extends: [../base/sead_recipe_deepcrack.yaml, ../nets/fcn.yaml]
