# Segmentation of CCIC images, with masks that you provide.
# A row is [label, experiment, the paper's values in column order].
tables:
  - name: ccic_masks
    title: "SEAD-U-Net, Table 2: segmenting CCIC"
    note: >-
      The paper's values are on its authors' 740 masks, which are not public.
    columns: [precision, recall, f1, iou, parameters, seconds]
    reference: SEAD-U-Net
    rows:
      - [ResU-Net34, resunet34_ccic_masks, [0.880, 0.929, 0.904, 0.825, 33.9, 0.042]]
      - [CBAM U-Net, cbam_unet_ccic_masks, [0.879, 0.899, 0.889, 0.800, 17.2, 0.043]]
      - [SE U-Net, se_unet_ccic_masks, [0.895, 0.904, 0.900, 0.818, 17.2, 0.041]]
      - [VGG16-U-Net, vgg16_unet_ccic_masks, [0.888, 0.911, 0.899, 0.817, 28.1, 0.046]]
      - [FCN, fcn8s_ccic_masks, [0.898, 0.889, 0.893, 0.807, 23.9, 0.052]]
      - [Dilated FCN, fcn_ccic_masks]
      - [SEAD-U-Net, sead_ccic_masks, [0.906, 0.919, 0.912, 0.839, 15.1, 0.040]]
      - {label: Hairline, experiment: hairline_ccic_masks, own_recipe: true}
