# The second stage of `large`, which also trains the last three blocks of its DINOv2 encoder.
start_from: large
teacher: large
seed: 1
flow: {steps: 0, batch: 4, learning_rate: 8.0e-3}
segmentation:
  steps: 1300
  batch: 8
  learning_rate: 1.5e-3
  encoder_rate: 0.1
  optimiser: Muon
  weight_decay: 0.05
  ema_decay: 0.993
frozen:
  - stereoscennet.left_encoder.backbone.cls_token
  - stereoscennet.left_encoder.backbone.pos_embed
  - stereoscennet.left_encoder.backbone.patch_embed
  - stereoscennet.left_encoder.backbone.blocks.[0-8]
  - stereoscennet.right_encoder
feature_reuse: 4
synthetic_share: 0.04
sequence_weights: {"labs/*": 1.0, labs/grayscale: 0.5}
shares:
  pasted: 0.45
  bare_tissue: 0.1
  bench_top: 0.08
  rods: 0.06
  held: 0.12
  sutures: 0.3
  discoloured: 0.12
  backlit: 0.06
int8_frames: 0
# For the quarter-size copy of EndoVis 2017, whose masks keep the top-left pixel of each 4x4 block.
# With the full-size data, set 0.
label_offset: 0.48
