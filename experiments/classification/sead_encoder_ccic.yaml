extends: ../base/classification_recipe.yaml
model:
  init_args:
    net:
      class_path: crackseg.nets.sead.SEADEncoder
      init_args:
        width: 64
