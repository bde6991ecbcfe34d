# The choices of input size and augmentation that the SEAD-U-Net paper leaves open. Run it at the
# paper's budget, where every row has 6,800 steps of 0.52 to 0.59 megapixels.
tables:
  - name: sead_recipe
    title: "SEAD-U-Net: zoom and crop size, on DeepCrack's validation images"
    note: >-
      Each validation image is scored at its own size and enlarged twice. Test scores are
      omitted, so that they cannot influence the choice.
    columns: [val_precision, val_recall, val_f1, val_f1_per_image]
    overrides: {data.val_scales: [1, 2]}
    rows:
      - [No zoom, sead_deepcrack]
      - {label: Zoom 1.5, experiment: sead_deepcrack, overrides: {data.augmentation.zoom: 1.5}}
      - {label: Zoom 2, experiment: sead_deepcrack, overrides: {data.augmentation.zoom: 2}}
      - {label: Zoom 3, experiment: sead_deepcrack, overrides: {data.augmentation.zoom: 3}}
      - label: 384 px crops
        experiment: sead_deepcrack
        overrides: {data.batch_size: 4, data.steps_per_epoch: 34, data.crop_size: 384}
      - label: 384 px crops, zoom 2
        experiment: sead_deepcrack
        overrides:
          data.batch_size: 4
          data.steps_per_epoch: 34
          data.crop_size: 384
          data.augmentation.zoom: 2
      - label: Whole images # at their native scale, padded to a square by reflection
        experiment: sead_deepcrack
        overrides: {data.batch_size: 2, data.steps_per_epoch: 34, data.crop_size: 544}
