# Classification of whole CCIC images as cracked or crack-free.
# A row is [label, experiment, the paper's values in column order].
tables:
  - name: classification
    title: "SEAD-U-Net, Table 1: classifying CCIC"
    note: >-
      The Fan CNN and the features of SVM and boosting are approximations.
    decimals: 4
    columns: [precision, recall, f1, parameters, seconds]
    reference: SEAD encoder
    rows:
      - [SVM, svm_ccic, [0.8112, 0.6734, 0.7359]]
      - [Boosting, boosting_ccic, [0.7360, 0.7587, 0.7472]]
      - [Zhang CNN, zhang_ccic, [0.8696, 0.9251, 0.8965]]
      - [Fan CNN, fan_ccic, [0.9967, 0.9046, 0.9484]]
      - [SEAD encoder, sead_encoder_ccic, [0.9953, 0.9993, 0.9973]]
