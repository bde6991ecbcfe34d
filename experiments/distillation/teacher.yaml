# A teacher: a U-Net on ConvNeXt-T, trained on the labelled sources.
extends: ../base/corpus_recipe.yaml
trainer:
  max_steps: 12000
model:
  init_args:
    pretrained: true
    learning_rate: 0.001
    pretrained_rate: 0.2
    weight_decay: 0.05
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: unet
        encoder_name: tu-convnext_tiny.fb_in22k_ft_in1k
data:
  init_args:
    batch_size: 48
    wide_gap_fraction: 0.05
    steps_per_epoch: 1000
