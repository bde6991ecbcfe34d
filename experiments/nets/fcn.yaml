model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.fcn.FCN
      init_args:
        encoder_name: resnet50.a1_in1k
        image_size: null # data.crop_size
