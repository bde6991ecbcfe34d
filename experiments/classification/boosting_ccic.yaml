extends: ../base/classification_recipe.yaml
model:
  class_path: crackseg.training.classifier.FeatureClassifier
  init_args:
    net:
      class_path: crackseg.nets.feature_classifiers.Boosting
      init_args:
        stumps: 100
