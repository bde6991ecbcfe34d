# What `crackseg finetune --from_imagenet` runs. No crack dataset but the user's own is involved,
# so generated cracks and distractors supply the variety, and the schedule is longer.
extends: [finetune.yaml, ../nets/hairline.yaml, finetune_suppression.yaml]
trainer:
  max_steps: 2400
model:
  init_args:
    start_from: null
    learning_rate: 0.002
data:
  init_args:
    steps_per_epoch: 800
    augmentation:
      scenes: 0.3
