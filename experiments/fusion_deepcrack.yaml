# The fusion net on DeepCrack: the last row of its paper's Table 2.
extends: [base/fusion_recipe_deepcrack.yaml, nets/fusion.yaml]
