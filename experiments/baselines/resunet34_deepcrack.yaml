extends: [../base/sead_recipe_deepcrack.yaml, ../nets/resunet34.yaml]
