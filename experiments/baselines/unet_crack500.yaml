extends: [../base/fusion_recipe_crack500.yaml, ../nets/unet.yaml]
