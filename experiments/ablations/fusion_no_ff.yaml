extends: ../fusion_deepcrack.yaml
model:
  init_args:
    net:
      init_args:
        feature_fusion: false
