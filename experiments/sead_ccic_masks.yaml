# SEAD-U-Net on CCIC images with your masks: the last row of its paper's Table 2.
extends: [base/sead_recipe_ccic_masks.yaml, nets/sead.yaml]
