model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: unet
        encoder_name: tu-vgg16.tv_in1k
        image_size: 0 # untiled
        options: null
