"""The modules that map a batch to loss terms, for the two stages of training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from surg_seg_ros.networks.segmentation_model import RecurrentState, SegmentationModel
from surg_seg_ros.training.augmentation.clips import to_device
from surg_seg_ros.training.frozen_blocks import run_trainable_blocks
from surg_seg_ros.training.losses.flow import compute_unflow_losses
from surg_seg_ros.training.losses.segmentation import compute_segmentation_losses
from surg_seg_ros.training.optimizer import create_autocast


class FrameBatch(NamedTuple):
    """One time step of a `ClipBatch`."""

    left: Tensor
    right: Tensor
    labels: Tensor
    uses_previous_labels: np.ndarray
    keeps_state: np.ndarray
    """bool (batch,): whether each row inherits the previous step's state, or starts from zero."""
    frozen_outputs: Tensor | None
    """The cached result of `run_frozen_blocks` for `left`."""


class FlowObjective(nn.Module):
    """Takes pairs of normalized images, and trains the flow network alone."""

    def __init__(self, model: SegmentationModel) -> None:
        super().__init__()
        assert model.time_turner
        self.time_turner = model.time_turner

    def forward(self, pair: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        first, second = map(self.time_turner.downsample, pair)
        return compute_unflow_losses(self.time_turner.flow, first, second)


class SegmentationObjective(nn.Module):
    """Each row of the batch is a stream, whose prior is the model's own previous prediction."""

    def __init__(self, model: SegmentationModel, batch_size: int) -> None:
        super().__init__()
        self.model = model
        self._state = model.create_initial_state(batch_size)

    def forward(self, batch: FrameBatch) -> dict[str, Tensor]:
        model = self.model
        device = batch.left.device
        keeps_state = to_device(batch.keeps_state, device).view(-1, 1, 1, 1)
        state = RecurrentState(*(keeps_state * tensor for tensor in self._state))
        with create_autocast(device):
            tokens = None
            if batch.frozen_outputs is not None:
                tokens = run_trainable_blocks(model.main_encoder, batch.frozen_outputs)
            features = model.decode(batch.left, batch.right, state, tokens=tokens)
            paper_logits = model.compute_paper_logits(features.decoder_outputs)
            logits = model.compute_logits(features)
        flow = None
        with torch.no_grad():
            if features.prior is not None:
                self._state = model.compute_next_state(features.prior, logits)
            if model.time_turner and batch.uses_previous_labels.any():
                flow = model.time_turner.flow(state.features, self._state.features)
                flow *= to_device(batch.uses_previous_labels, device).view(-1, 1, 1, 1)
        head_logits = logits if model.head else None
        return compute_segmentation_losses(paper_logits, head_logits, batch.labels, flow)
