# MF-TAPNet at the paper's size: VGG11 at 640x512, with five attention-guided modules.
# The paper's text gives neither the decoder's widths nor a number of steps.
architecture:
  size: [640, 512]
  mf_tapnet:
    encoder: vgg11.tv_in1k
    widths: [512, 512, 256, 128, 32]
    flow_shrink: 8
    dilation: 1
segmentation: {steps: 15000, batch: 8, learning_rate: 3.0e-5, optimiser: Adam, cosine: false}
