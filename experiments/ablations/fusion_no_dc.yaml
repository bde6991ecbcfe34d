extends: ../fusion_deepcrack.yaml
model:
  init_args:
    net:
      init_args:
        dilated_block: false
