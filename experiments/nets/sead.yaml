model:
  init_args:
    net:
      class_path: crackseg.nets.sead.SEADUNet
      init_args:
        width: 64
        channel_attention: true
        spatial_attention: true
        decoupled_stage: 5
        skips: [1, 2, 4, 8]
        crop_size: null # data.crop_size
