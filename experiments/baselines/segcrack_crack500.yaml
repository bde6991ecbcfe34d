extends: [../base/fusion_recipe_crack500.yaml, ../nets/segcrack.yaml]
