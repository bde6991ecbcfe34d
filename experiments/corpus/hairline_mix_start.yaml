# Stage 1 of the shipped model: the weights of release 0.1.0 are trained on the corpus.
extends: [../base/corpus_recipe.yaml, ../nets/hairline.yaml]
trainer:
  max_steps: 4000
model:
  init_args:
    start_from: runs/shipped/release_0.1.0.safetensors
    compiled: false
    learning_rate: 0.001
    net:
      init_args:
        least_support: 0.0
data:
  init_args:
    batch_size: 8
    crop_size: 192
    workers: 0
    steps_per_epoch: 100
