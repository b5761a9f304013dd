# What `surg-seg adapt` trains. The encoders and the layers that classify types stay frozen, and the
# result is interpolated with the initial weights, so that the model does not forget other scenes.
start_from: compact
keep_start: 0.35
flow: {steps: 0, batch: 8, learning_rate: 8.0e-3}
segmentation: {steps: 600, batch: 8, learning_rate: 6.0e-4, optimiser: Muon, ema_decay: 0.98}
frozen:
  - stereoscennet.left_encoder
  - stereoscennet.right_encoder
  - head.coarsest
  - head.deep
  - head.deep_context
  - head.shape
  - head.shape_context
  - head.sign
  - head.salience
  - head.evidence
  - head.types
sequence_weights: {"*/corrected": 2.0, "*/empty": 0.5}
shares:
  pasted: 0.3
  bare_tissue: 0.05
  bench_top: 0.03
  discoloured: 0.05
  rods: 0.0
  distractors: 0.1
  overlays: 0.05
  round_view: 0.02
  grayscale: 0.02
  degraded: 0.15
