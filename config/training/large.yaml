# The first stage of `large`: both networks and the prior on a frozen DINOv2 encoder.
architecture:
  size: [416, 320]
  stereoscennet:
    left_encoder: vit_small_patch14_dinov2.lvd142m
    right_encoder: mobilenetv3_small_050.lamb_in1k
    widths: [64, 40, 24]
    project_skips: true
  mf_tapnet:
    encoder: shared
    widths: [80, 48, 24]
    flow_shrink: 4
    dilation: 1
    part_prior: true
    smoothing: 0.6
  instrument_head: 32
  context: [2]
flow: {steps: 400, batch: 4, learning_rate: 8.0e-3, optimiser: Muon}
segmentation:
  steps: 3600
  batch: 8
  learning_rate: 5.0e-3
  optimiser: Muon
  weight_decay: 0.05
  ema_decay: 0.997
frozen: [stereoscennet.left_encoder.backbone, stereoscennet.right_encoder]
feature_reuse: 5
synthetic_share: 0.04
sequence_weights: {"labs/*": 2.0, labs/grayscale: 0.5}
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
