extends: ../base/classification_recipe.yaml
model:
  init_args:
    net:
      class_path: crackseg.nets.cnn_classifiers.ZhangCNN
