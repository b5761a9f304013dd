# The shipped architecture at twice the size, for a GPU and the full-size EndoVis 2017.
# The schedule is a starting point: no model has been trained with it.
architecture:
  size: [640, 512]
  stereoscennet:
    left_encoder: mobilenetv4_conv_small.e2400_r224_in1k
    right_encoder: mobilenetv3_small_050.lamb_in1k
    widths: [48, 32, 24]
    project_skips: true
  mf_tapnet:
    encoder: shared
    widths: [64, 40, 24]
    flow_shrink: 8
    dilation: 1
  instrument_head: 32
flow: {steps: 3000, batch: 16, learning_rate: 5.0e-3, optimiser: Muon}
segmentation:
  steps: 20000
  batch: 16
  learning_rate: 3.0e-3
  encoder_rate: 0.08
  optimiser: Muon
  weight_decay: 0.05
synthetic_share: 0.05
shares: {pasted: 0.65, rods: 0.18, discoloured: 0.2}
