extends: [../base/fusion_recipe_crack500.yaml, ../nets/setr_mla.yaml]
