extends: [../base/fusion_recipe_crack500.yaml, ../nets/segformer.yaml]
