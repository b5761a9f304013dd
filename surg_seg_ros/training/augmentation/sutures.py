"""Draws needles and threads, which touch an instrument's jaws but are background."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from surg_seg_ros.core.labels import CLASPER
from surg_seg_ros.training.augmentation.clips import Clips, broadcast_per_row
from surg_seg_ros.training.augmentation.photometric import sample_uniform
from surg_seg_ros.training.data.frames import LabelChannel

NEEDLE_PROBABILITY = 0.4
NEEDLE_RADIUS = (0.03, 0.1)
"""The range of an arc's radius, as a fraction of the image's width, like `THREAD_RADIUS`."""
THREAD_RADIUS = (0.08, 0.8)
HALF_THICKNESS = (0.001, 0.005)
"""As a fraction of the image's width."""


def add_sutures(rng: Generator, clips: Clips, rows: Tensor) -> None:
    """Draw a circular arc through a random jaw pixel of each row, behind the instruments."""
    images = clips.images[rows]
    labels = clips.labels[rows]
    count = len(images)
    height, width = images.shape[-2:]
    # A row without jaws gets its arc through any pixel.
    is_jaw = labels[:, 0, LabelChannel.PARTS] == CLASPER
    anchor = (is_jaw + torch.rand(is_jaw.shape, device=images.device)).flatten(1).argmax(1)
    anchor = anchor.view(count, 1, 1, 1, 1, 1)
    x = (torch.arange(width, device=images.device) - anchor % width) / width
    y = (torch.arange(height, device=images.device)[:, None] - anchor // width) / width

    is_needle = rng.random(count) < NEEDLE_PROBABILITY
    radius = np.where(
        is_needle, rng.uniform(*NEEDLE_RADIUS, count), rng.uniform(*THREAD_RADIUS, count)
    )
    angle = rng.uniform(0, 2 * np.pi, count)
    center_x = broadcast_per_row(radius * np.cos(angle), images)
    center_y = broadcast_per_row(radius * np.sin(angle), images)
    distance = (torch.hypot(x - center_x, y - center_y) - broadcast_per_row(radius, images)).abs()
    margin = sample_uniform(rng, *HALF_THICKNESS, images) - distance
    reach = broadcast_per_row(radius * rng.uniform(0.8, 1.7, count), images)
    alpha = (width * margin + 0.5).clamp(0, 1) * (torch.hypot(x, y) < reach)
    alpha = alpha * (labels[:, :, LabelChannel.INSTANCES, None, None] == 0)

    saturation = np.where(is_needle, 0, rng.uniform(0, 0.5, count))[:, None]
    colors = rng.uniform(0.03, 0.9, (count, 1)) * (1 - saturation * rng.random((count, 3)))
    clips.images[rows] = images + alpha * (broadcast_per_row(colors, images) - images)
