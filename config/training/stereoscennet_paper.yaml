# StereoScenNet at the paper's size: two ResNet-50s, five upsampling blocks, eleven sigmoid planes.
# The paper's text gives neither the decoder's widths nor a number of steps.
architecture:
  size: [224, 224]
  stereoscennet:
    left_encoder: resnet50.a1_in1k
    right_encoder: resnet50.a1_in1k
    widths: [512, 256, 128, 64, 32]
segmentation: {steps: 15000, batch: 10, learning_rate: 1.0e-4, optimiser: RMSprop, cosine: false}
