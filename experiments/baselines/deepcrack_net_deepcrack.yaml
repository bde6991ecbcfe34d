extends: [../base/sead_recipe_deepcrack.yaml, ../nets/deepcrack_net.yaml]
