"""MF-TAPNet's time turner, which warps the previous frame's prediction to the current frame."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surg_seg_ros.model.architecture import TapNetConfig
from surg_seg_ros.networks.flow import FlowNet, warp
from surg_seg_ros.networks.layers import upsample
from surg_seg_ros.networks.smoothing import SMOOTHED_CHANNEL_COUNT, WarpedLogits


class TemporalPrior(NamedTuple):
    """The previous prediction in the current frame's coordinates, at the flow's resolution."""

    foreground: Tensor
    """(batch, 1, h, w): the dilated foreground probability, which is the paper's prior."""
    parts: Tensor | None
    """(batch, PART_PRIOR_CHANNELS, h, w), if the architecture has `part_prior`."""
    logits: WarpedLogits | None
    """Present if the architecture has `smoothing`."""
    flow_features: Tensor
    """The current frame's flow features in fp32, for the next frame."""


PART_STATE_CHANNELS = 5
"""The probabilities of the foreground, the background and the three parts. All are zero in the
first frame, which distinguishes "no prior" from "background"."""
PART_PRIOR_CHANNELS = PART_STATE_CHANNELS + 1
"""The warped state, and the cosine similarity of the flow features that the warp matched."""


class TimeTurner(nn.Module):
    box_filter: Tensor

    def __init__(self, config: TapNetConfig) -> None:
        super().__init__()
        self.flow = FlowNet()
        self.config = config
        side = config.flow_shrink
        box_filter = torch.eye(3)[..., None, None].repeat(1, 1, side, side) / side**2
        self.register_buffer("box_filter", box_filter, persistent=False)

    def downsample(self, image: Tensor) -> Tensor:
        """Return the flow network's input. The prior has the same size."""
        # This is average pooling, for which OpenVINO would first pad the image to eight channels.
        return F.conv2d(image, self.box_filter, stride=self.config.flow_shrink)

    def forward(
        self, image: Tensor, previous_features: Tensor, previous_prediction: Tensor
    ) -> TemporalPrior:
        features = self.flow.extract_features(self.downsample(image))
        flow = self.flow(features, previous_features.to(features.dtype))
        # The paper scatters along the forward flow, which leaves holes. Gathering along the
        # backward flow moves the same pixels, and every engine has an operator for it.
        warped = warp(previous_prediction, flow)
        logits = None
        if self.config.smoothing:
            warped, values = warped.split([PART_STATE_CHANNELS, SMOOTHED_CHANNEL_COUNT], 1)
            logits = WarpedLogits(values, coverage=warped[:, :2].sum(1, keepdim=True))
        radius = self.config.dilation
        foreground = F.max_pool2d(warped[:, :1], 2 * radius + 1, stride=1, padding=radius)
        parts = None
        if self.config.part_prior:
            matched = warp(previous_features, F.avg_pool2d(flow, 2) / 2)
            similarity = (features.float() * matched).sum(1, keepdim=True)
            parts = torch.cat([warped, upsample(similarity)], 1)
        return TemporalPrior(foreground, parts, logits, features.float())
