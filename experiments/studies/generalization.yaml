# The nets trained on Crack500, tested on DeepCrack at three brightnesses.
# A row is [label, experiment, the paper's values in column order].
tables:
  - name: transfer
    title: "Fusion net, Table 3: from Crack500 to DeepCrack"
    test: {data: DeepCrack, brightness: 1.0}
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: Fusion net
    rows:
      - [U-Net, unet_crack500, [0.5611, 0.8640, 0.6175]]
      - [CrackSegNet, cracksegnet_crack500, [0.6381, 0.8144, 0.6691]]
      - [SegCrack, segcrack_crack500, [0.6524, 0.8531, 0.7032]]
      - [SegFormer, segformer_crack500, [0.6659, 0.8501, 0.7006]]
      - [SETR-PUP, setr_pup_crack500, [0.6513, 0.8684, 0.7193]]
      - [SETR-MLA, setr_mla_crack500, [0.5723, 0.8177, 0.6442]]
      - [Fusion net, fusion_crack500, [0.6822, 0.9025, 0.7519]]
      - {label: Hairline, experiment: hairline_crack500, own_recipe: true}

  - name: transfer_bright
    title: "Fusion net, Table 4: from Crack500 to brightened DeepCrack"
    test: {data: DeepCrack, brightness: 1.5}
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: Fusion net
    rows:
      - [U-Net, unet_crack500, [0.6055, 0.7269, 0.5977]]
      - [CrackSegNet, cracksegnet_crack500, [0.5284, 0.7554, 0.5671]]
      - [SegCrack, segcrack_crack500, [0.7289, 0.7498, 0.6752]]
      - [SegFormer, segformer_crack500, [0.7826, 0.7058, 0.6798]]
      - [SETR-PUP, setr_pup_crack500, [0.6750, 0.8337, 0.7159]]
      - [SETR-MLA, setr_mla_crack500, [0.5389, 0.8339, 0.6221]]
      - [Fusion net, fusion_crack500, [0.7211, 0.8654, 0.7578]]
      - {label: Hairline, experiment: hairline_crack500, own_recipe: true}

  - name: transfer_dark
    title: "Fusion net, Table 5: from Crack500 to darkened DeepCrack"
    test: {data: DeepCrack, brightness: 0.5}
    columns: [crop_precision, crop_recall, crop_f1, f1, parameters, seconds]
    reference: Fusion net
    rows:
      - [U-Net, unet_crack500, [0.3882, 0.8924, 0.4805]]
      - [CrackSegNet, cracksegnet_crack500, [0.4922, 0.4401, 0.3946]]
      - [SegCrack, segcrack_crack500, [0.7608, 0.7055, 0.6570]]
      - [SegFormer, segformer_crack500, [0.6198, 0.7520, 0.5905]]
      - [SETR-PUP, setr_pup_crack500, [0.4981, 0.8781, 0.5994]]
      - [SETR-MLA, setr_mla_crack500, [0.6955, 0.5313, 0.5386]]
      - [Fusion net, fusion_crack500, [0.7029, 0.8248, 0.7144]]
      - {label: Hairline, experiment: hairline_crack500, own_recipe: true}
