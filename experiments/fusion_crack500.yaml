# The fusion net on Crack500: the last row of its paper's Table 1.
extends: [base/fusion_recipe_crack500.yaml, nets/fusion.yaml]
