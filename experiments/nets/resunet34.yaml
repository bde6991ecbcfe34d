model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: unet
        encoder_name: tu-resnet34.a1_in1k
        image_size: 0 # untiled
        options: null
