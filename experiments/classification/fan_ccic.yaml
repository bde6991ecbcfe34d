extends: ../base/classification_recipe.yaml
model:
  init_args:
    net:
      class_path: crackseg.nets.cnn_classifiers.FanCNN
      init_args:
        widths: [16, 32, 64, 128, 256]
