# smp's MiT encoder is under NVIDIA's non-commercial licence.
model:
  init_args:
    pretrained: true
    net:
      class_path: crackseg.nets.smp.SMPNet
      init_args:
        architecture: segformer
        encoder_name: mit_b2
        image_size: 0 # untiled
        options: null
