model:
  init_args:
    net:
      class_path: crackseg.nets.cracksegnet.CrackSegNet
      init_args:
        width: 64
        image_size: null # data.crop_size
