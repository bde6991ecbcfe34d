model:
  init_args:
    pretrained: true
    pretrained_rate: 0.1 # the recipes' 1e-3 is far above this encoder's fine-tuning rate
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: unet
        encoder_name: tu-convnext_tiny.fb_in22k_ft_in1k
        image_size: 0 # untiled
        options: null
