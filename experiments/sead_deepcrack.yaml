# SEAD-U-Net on DeepCrack: the last row of its paper's Table 3.
extends: [base/sead_recipe_deepcrack.yaml, nets/sead.yaml]
