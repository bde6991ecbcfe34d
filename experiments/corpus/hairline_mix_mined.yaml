# A further stage, which the shipped weights lack: their false positives are oversampled.
extends: hairline_mix_long.yaml
seed_everything: 4
trainer:
  max_steps: 6000
model:
  init_args:
    start_from: runs/shipped/hairline_mix_long
    learning_rate: 0.0006
data:
  init_args:
    hard_negative_model: runs/shipped/hairline_mix_long/model.onnx
