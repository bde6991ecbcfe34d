# U-Net under the fusion paper's protocol.
extends: [../base/fusion_recipe_deepcrack.yaml, ../nets/unet.yaml]
