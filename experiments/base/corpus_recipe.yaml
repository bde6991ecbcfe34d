# The training corpus, with defaults for a GPU.
extends: hairline_recipe.yaml
recipe: corpus
trainer:
  check_val_every_n_epoch: 100 # only the last weights are validated
  limit_val_batches: 12
  limit_test_batches: 12
model:
  init_args:
    keep: last
    compiled: true
data:
  class_path: crackseg.data.SourceMix
  init_args:
    batch_size: 64
    crop_size: 256
    workers: 15
    val_fraction: 0.1
    test_fraction: 0.01
    max_held_out_images: 50
    augmentation:
      on_crack: 0.6
      lighting: 1.45
    sources:
      deepcrack: {layout: DeepCrack, weight: 15, scale: [0.4, 4], synthetic: 0.1}
      crack500: {layout: Crack500, weight: 9, scale: [0.35, 1.6], synthetic: 0.05}
      cracksight: {weight: 11, scale: [0.3, 1.8], synthetic: 0.1}
      crackmap: {weight: 1, scale: [0.7, 2], group_pattern: 'GOPR\d+'}
      cracktree260: {labels: centerline, weight: 3, scale: [0.7, 1.8]}
      crackls315: {labels: centerline, weight: 2.5, scale: [0.7, 1.8], group_pattern: '\d+'}
      ceramic: {labels: loose, weight: 2, scale: [0.9, 2]}
      rissbilder: {labels: loose, weight: 10, scale: [0.6, 1.8], group_pattern: 'Florian_[^_]+'}
      rf_crackseg: {labels: loose, weight: 6, scale: [0.55, 2.5]}
      rf_wallcracks: {labels: loose, weight: 7, scale: [0.35, 1.2]}
      neg_walls: {labels: crack_free, weight: 15, scale: [0.5, 2], synthetic: 0.65, group_pattern: 'wall_\d+'}
      neg_graffiti: {labels: crack_free, weight: 8, scale: [0.35, 2.5], synthetic: 0.3}
      neg_labelmefacade: {labels: crack_free, weight: 5, scale: [0.6, 3], synthetic: 0.1, top_fraction: 0.67}
      neg_dtd: {labels: crack_free, weight: 4, scale: [0.6, 2], synthetic: 0.4}
      neg_bsds500: {labels: crack_free, weight: 1.5, scale: [0.7, 2.5]}
      neg_coco: {labels: crack_free, weight: 2.5, scale: [0.6, 2.5]}
      unl_masonry_marin: {labels: unlabelled, weight: 10, scale: [0.9, 2.2]}
      unl_uav_quay: {labels: unlabelled, weight: 2.5, scale: [0.9, 2]}
      unl_dtd_cracked: {labels: unlabelled, weight: 1, scale: [0.6, 2]}
      unl_ceramic: {labels: unlabelled, weight: 1.5, scale: [0.5, 2]}
      unl_teng: {labels: unlabelled, weight: 1.5, scale: [0.6, 2]}
    exclude: [unl_masonry_marin, unl_uav_quay, unl_dtd_cracked, unl_ceramic, unl_teng]
