model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.hairline.Hairline
      init_args:
        widths: [16, 32, 48, 64]
        least_support: 300.0
