extends: [../base/fusion_recipe_deepcrack.yaml, ../nets/cracksegnet.yaml]
