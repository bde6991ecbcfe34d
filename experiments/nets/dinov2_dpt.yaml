model:
  init_args:
    pretrained: true
    pretrained_rate: 0.1 # the recipes' 1e-3 is far above this encoder's fine-tuning rate
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: dpt
        encoder_name: tu-vit_small_patch14_dinov2.lvd142m
        image_size: null # data.crop_size
        options: null
