extends: ../sead_deepcrack.yaml
model:
  init_args:
    net:
      init_args:
        skips: []
