# A loss ablation, and a net from outside crackseg, on generated cracks.
#   crackseg study examples/own_study/study.yaml --jobs 2
tables:
  - name: losses
    title: Losses
    columns: [precision, recall, f1, cl_dice, ods, val_f1]
    rows:
      - [Dice, quickstart]
      - label: BCE and Dice
        experiment: quickstart
        overrides:
          model.loss: crackseg.training.losses.BCEDiceLoss
          model.loss.bce_weight: 0.5

  - name: nets
    title: Nets
    columns: [f1, cl_iou, parameters, gflops]
    rows:
      - [SEAD-U-Net, quickstart]
      - {label: With flips, experiment: quickstart, test_overrides: {model.test_flips: true}}
      - [Shallow, shallow.yaml]
