# Each paper's net beside its baselines.
# A row is [label, experiment, the paper's values in column order].
# Hairline trains without the fusion paper's crops, so a separate `test` scores it on them.
tables:
  - name: sead_deepcrack
    title: "SEAD-U-Net, Table 3: DeepCrack"
    note: >-
      The paper has no ResU-Net34 on this dataset.
    columns: [precision, recall, f1, miou, parameters, seconds]
    reference: SEAD-U-Net
    rows:
      - [FCN, fcn8s_deepcrack, [0.845, 0.835, 0.840, 0.854, 23.9, 0.097]]
      - [Dilated FCN, fcn_deepcrack]
      - [U-Net, unet_deepcrack, [0.834, 0.862, 0.848, 0.861, 17.2, 0.065]]
      - [VGG16-U-Net, vgg16_unet_deepcrack, [0.823, 0.846, 0.835, 0.851, 28.1, 0.086]]
      - [CBAM U-Net, cbam_unet_deepcrack, [0.849, 0.819, 0.834, 0.849, 17.2, 0.070]]
      - [SE U-Net, se_unet_deepcrack, [0.805, 0.865, 0.834, 0.850, 17.2, 0.065]]
      - [ResU-Net34, resunet34_deepcrack]
      - [DeepCrack net, deepcrack_net_deepcrack]
      - [ConvNeXt-T U-Net, convnext_unet_deepcrack]
      - [DINOv2 DPT, dinov2_dpt_deepcrack]
      - [SEAD-U-Net, sead_deepcrack, [0.851, 0.871, 0.861, 0.872, 15.1, 0.060]]
      - {label: Hairline, experiment: hairline_deepcrack, own_recipe: true}

  - name: fusion_deepcrack
    title: "Fusion net, Table 2: DeepCrack"
    note: >-
      The paper has no ResU-Net34.
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: Fusion net
    rows:
      - [U-Net, unet_deepcrack_crops, [0.8392, 0.8592, 0.8243]]
      - [CrackSegNet, cracksegnet_deepcrack, [0.7459, 0.9163, 0.7994]]
      - [SegCrack, segcrack_deepcrack, [0.8334, 0.8221, 0.8028]]
      - [SegFormer, segformer_deepcrack, [0.8261, 0.8254, 0.8029]]
      - [SETR-PUP, setr_pup_deepcrack, [0.8250, 0.8021, 0.7935]]
      - [SETR-MLA, setr_mla_deepcrack, [0.6948, 0.7531, 0.6999]]
      - [ResU-Net34, resunet34_deepcrack_crops]
      - [Fusion net, fusion_deepcrack, [0.8598, 0.8620, 0.8450]]
      - {label: Hairline, experiment: hairline_deepcrack, own_recipe: true, test: {data: null}}

  - name: fusion_crack500
    title: "Fusion net, Table 1: Crack500"
    note: >-
      The published test split has 1,124 images.
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: Fusion net
    rows:
      - [U-Net, unet_crack500, [0.6449, 0.8125, 0.6908]]
      - [CrackSegNet, cracksegnet_crack500, [0.6564, 0.7830, 0.6843]]
      - [SegCrack, segcrack_crack500, [0.6712, 0.7764, 0.6942]]
      - [SegFormer, segformer_crack500, [0.6453, 0.7715, 0.6744]]
      - [SETR-PUP, setr_pup_crack500, [0.6569, 0.7848, 0.6890]]
      - [SETR-MLA, setr_mla_crack500, [0.6569, 0.7253, 0.6629]]
      - [Fusion net, fusion_crack500, [0.6806, 0.7911, 0.7084]]
      - {label: Hairline, experiment: hairline_crack500, own_recipe: true, test: {data: null}}
