# Stage 3 of the shipped model: wide gaps, which the corpus's negatives teach the net to reject.
extends: hairline_mix_continued.yaml
seed_everything: 2
trainer:
  max_steps: 600
model:
  init_args:
    start_from: runs/shipped/hairline_mix_continued
data:
  init_args:
    crop_size: 160
    wide_gap_fraction: 0.12
