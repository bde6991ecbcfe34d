model:
  init_args:
    net:
      class_path: crackseg.nets.deepcrack_net.DeepCrackNet
      init_args:
        width: 64
