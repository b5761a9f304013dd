"""Suppresses flicker by averaging logits over time, along the optical flow.

Following the flow keeps a moving edge from lagging. A pixel whose logits change by much more than
noise is not averaged, so a wrong flow or a new instrument leaves no trail.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from surg_seg_ros.model.logits import EMBEDDING_SIZE, FOREGROUND_CHANNEL

SMOOTHED_CHANNEL_COUNT = FOREGROUND_CHANNEL + 1
"""Every channel except the embeddings."""
CHANGE_SCALE = 1.5
"""The RMS change of a pixel's logits at which the previous frame's weight falls by a factor e."""


class WarpedLogits(NamedTuple):
    """The previous frame's smoothed logits, in the current frame's coordinates."""

    values: Tensor
    """(batch, SMOOTHED_CHANNEL_COUNT, h, w), already multiplied by `coverage`."""
    coverage: Tensor
    """(batch, 1, h, w): 1 where the warp sampled a previous frame, and 0 where it sampled padding
    or the initial state."""


def smooth_logits(logits: Tensor, previous: WarpedLogits, weight: float) -> Tensor:
    """Move `logits` toward `previous`, by a fraction of at most `weight`."""
    current, embeddings = logits.split([SMOOTHED_CHANNEL_COUNT, EMBEDDING_SIZE], 1)
    change = previous.values - previous.coverage * current
    squared_change = (change * change).sum(1, keepdim=True)
    # One weight for all channels keeps the mask and the probe exclusive, and within the foreground.
    pixel_weights = weight * (squared_change / (-SMOOTHED_CHANNEL_COUNT * CHANGE_SCALE**2)).exp()
    return torch.cat([current + pixel_weights * change, embeddings], 1)
