seed_everything: 1
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: false
  callbacks: null
  fast_dev_run: false
  max_epochs: 4
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: false
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: true
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: crackseg.training.segmenter.Segmenter
  init_args:
    tolerance_px: 2
    net:
      class_path: crackseg.nets.sead.SEADUNet
      init_args:
        width: 2
        channel_attention: true
        spatial_attention: true
        decoupled_stage: 5
        skips:
        - 1
        - 2
        - 4
        - 8
        crop_size: 32
    loss:
      class_path: crackseg.training.losses.DiceLoss
      init_args:
        smoothing: 1.0
    learning_rate: 0.01
    schedule:
      class_path: crackseg.training.schedules.PolynomialDecay
      init_args:
        power: 0.9
        warmup: 0.0
    weight_decay: 0.0
    pretrained: false
    pretrained_rate: 1.0
    threshold: 0.5
    start_from: null
    keep: best
    compiled: false
data:
  class_path: crackseg.data.GeneratedCracks
  init_args:
    train_images: 10
    test_images: 5
    image_size: 48
    batch_size: 4
    crop_size: 32
    augmentation:
      on_crack: 0.75
      zoom: 1.0
      lighting: 1.0
      scenes: 0.0
    five_crops: null
    steps_per_epoch: 15
    val_fraction: 0.3
    split_seed: 0
    brightness: 1.0
    workers: null
format_version: 1
experiment: quickstart
budget: quickstart
recipe: sead
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
  log_own_photos: false
