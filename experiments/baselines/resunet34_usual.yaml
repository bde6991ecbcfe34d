# What Hairline is measured against: smp's U-Net with a ResNet-34, on DeepCrack.
extends: [../base/usual_recipe.yaml, ../nets/resunet34.yaml]
