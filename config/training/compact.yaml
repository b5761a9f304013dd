# The shipped architecture: both networks, small enough for video rate on two CPU cores.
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
  instrument_head: 32
flow: {steps: 300, batch: 8, learning_rate: 8.0e-3, optimiser: Muon}
segmentation:
  steps: 3000
  batch: 8
  learning_rate: 5.0e-3
  encoder_rate: 0.08
  optimiser: Muon
  weight_decay: 0.05
frozen:
  - stereoscennet.right_encoder
  - stereoscennet.left_encoder.backbone.conv_stem
  - stereoscennet.left_encoder.backbone.bn1
synthetic_share: 0.05
shares: {pasted: 0.65, rods: 0.18, discoloured: 0.2}
# For the quarter-size copy of EndoVis 2017, whose masks keep the top-left pixel of each 4x4 block.
# With the full-size data, set 0.
label_offset: 0.375
