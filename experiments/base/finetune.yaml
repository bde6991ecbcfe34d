# What `crackseg finetune` runs. It adds the dataset directory, and the net of the model that it starts from.
extends: hairline_recipe.yaml
budget: finetune
wandb:
  mode: offline
trainer:
  max_steps: 900
model:
  init_args:
    start_from: hairline
    learning_rate: 0.001
data:
  class_path: crackseg.data.Folder
  init_args:
    batch_size: 8
    crop_size: 160
    steps_per_epoch: 300
    most_held_out_pixels: 30000000
    augmentation:
      on_crack: 0.6
      zoom: 1.3
      lighting: 1.3
      scenes: 0.1
