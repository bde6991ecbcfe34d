extends: [../base/sead_recipe_ccic_masks.yaml, ../nets/fcn8s.yaml]
