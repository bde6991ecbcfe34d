model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.setr.SETRMLA
      init_args:
        encoder_name: vit_base_patch16_224.augreg2_in21k_ft_in1k
        width: 256
        image_size: null # data.crop_size
