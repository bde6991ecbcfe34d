extends: [../base/sead_recipe_deepcrack.yaml, ../nets/fcn8s.yaml]
