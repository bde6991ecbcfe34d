# ResU-Net34 under the fusion paper's protocol.
extends: [../base/fusion_recipe_deepcrack.yaml, ../nets/resunet34.yaml]
