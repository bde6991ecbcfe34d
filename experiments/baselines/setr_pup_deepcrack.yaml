extends: [../base/fusion_recipe_deepcrack.yaml, ../nets/setr_pup.yaml]
