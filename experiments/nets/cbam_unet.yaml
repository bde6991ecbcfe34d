model:
  init_args:
    net:
      class_path: crackseg.nets.unet.UNet
      init_args:
        width: 64
        attention: cbam
        crop_size: null # data.crop_size
