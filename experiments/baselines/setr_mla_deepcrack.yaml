extends: [../base/fusion_recipe_deepcrack.yaml, ../nets/setr_mla.yaml]
