# The papers' own schedules, which their experiments already have. They need a GPU.
budget: paper
for_recipe:
  hairline: # has no paper, and gets the steps and crops of SEAD-U-Net on DeepCrack
    trainer:
      max_steps: 6800
    data:
      init_args:
        crop_size: 256
        steps_per_epoch: 850
