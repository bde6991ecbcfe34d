model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.fcn.FCN8s
      init_args:
        encoder_name: resnet50.a1_in1k
