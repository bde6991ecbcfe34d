# A wandb sweep of the learning rate and the zoom, which never loads the test images.
#   wandb sweep --project crackseg examples/wandb_sweep.yaml
#   wandb agent ENTITY/crackseg/SWEEP_ID
program: examples/wandb_trial.py
method: bayes
run_cap: 20
metric: {name: val/f1, goal: maximize} # the last value logged is that of the selected weights
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 0.0001, max: 0.03}
  data.augmentation.zoom: {distribution: uniform, min: 1.0, max: 2.0}
command: ["${interpreter}", "${program}", --config=quickstart, "${args}"]
