# Distills `large` into an existing compact model, on labeled frames, unlabeled frames and videos.
start_from: compact
keep_start: 0.2
teacher: large
architecture:
  size: [320, 256]
  stereoscennet:
    left_encoder: mobilenetv4_conv_small.e2400_r224_in1k
    right_encoder: mobilenetv3_small_050.lamb_in1k
    widths: [48, 32, 24]
    project_skips: true
  mf_tapnet:
    encoder: shared
    widths: [64, 40, 24]
    flow_shrink: 4
    dilation: 1
    part_prior: true
    smoothing: 0.6
  instrument_head: 32
  context: [2, 4]
unlabeled_every: 60
flow: {steps: 0, batch: 8, learning_rate: 8.0e-3, optimiser: Muon}
segmentation:
  steps: 4000
  batch: 8
  learning_rate: 2.5e-3
  encoder_rate: 0.15
  optimiser: Muon
  weight_decay: 0.05
  ema_decay: 0.997
frozen:
  - stereoscennet.right_encoder
  - stereoscennet.left_encoder.backbone.conv_stem
  - stereoscennet.left_encoder.backbone.bn1
synthetic_share: 0.05
sequence_weights: {"labs/*": 1.3, labs/grayscale: 0.5}
shares:
  pasted: 0.45
  bare_tissue: 0.1
  bench_top: 0.08
  rods: 0.0
  held: 0.12
  sutures: 0.3
  discoloured: 0.12
  backlit: 0.06
# For the quarter-size copy of EndoVis 2017, whose masks keep the top-left pixel of each 4x4 block.
# With the full-size data, set 0.
label_offset: 0.375
