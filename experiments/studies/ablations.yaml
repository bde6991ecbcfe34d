# The contribution of each module of the two nets.
# A row is [label, experiment, the paper's values in column order].
tables:
  - name: sead_modules
    title: "SEAD-U-Net, Table 5: modules, on DeepCrack"
    note: >-
      DE is the decoupled stage, SE channel attention and SA spatial attention.
    columns: [precision, recall, f1, miou, parameters, seconds]
    reference: SEAD-U-Net
    rows:
      - [DE first + SE + SA, sead_de_first, [0.859, 0.839, 0.849, 0.862]]
      - [SE + SA, sead_no_de, [0.865, 0.833, 0.849, 0.862]]
      - [DE + SE, sead_no_sa, [0.854, 0.822, 0.837, 0.852]]
      - [DE + SA, sead_no_se, [0.827, 0.843, 0.835, 0.851]]
      - [SEAD-U-Net, sead_deepcrack, [0.851, 0.871, 0.861, 0.872]]

  - name: sead_skips
    title: "SEAD-U-Net, Table 4: skip connections"
    note: >-
      The paper's values are on CCIC masks that are not public, and these are on DeepCrack:
      compare the order of the rows only.
    columns: [precision, recall, f1, iou, parameters, seconds]
    reference: All skips
    rows:
      - [0 skips, sead_skips_0, [0.867, 0.842, 0.854, 0.745]]
      - [1 skip, sead_skips_1, [0.869, 0.856, 0.862, 0.758]]
      - [2 skips, sead_skips_2, [0.926, 0.870, 0.897, 0.813]]
      - [All skips, sead_deepcrack, [0.906, 0.919, 0.912, 0.839]]

  - name: fusion_blocks
    title: "Fusion net, Table 6: blocks, on DeepCrack"
    note: >-
      DC is the dilated block and FF feature fusion.
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: DC + FF
    rows:
      - [Neither block, fusion_no_dc_ff, [0.7464, 0.9121, 0.8040]]
      - [DC, fusion_no_ff, [0.8453, 0.8423, 0.8292]]
      - [FF, fusion_no_dc, [0.8377, 0.8694, 0.8349]]
      - [DC + FF, fusion_deepcrack, [0.8598, 0.8620, 0.8450]]
