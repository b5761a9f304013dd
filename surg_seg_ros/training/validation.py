"""Scores a model on held-out frames during training."""

import cv2
import numpy as np

from surg_seg_ros.core.array_types import LabelImage, LogitArray
from surg_seg_ros.core.labels import IGNORE_INDEX
from surg_seg_ros.model.logits import MASK_CHANNEL
from surg_seg_ros.networks.segmentation_model import SegmentationModel
from surg_seg_ros.training.data.frames import Dataset, LabelChannel, TrainingFrame
from surg_seg_ros.training.data.pseudo_labels import predict_logits

MAX_FRAMES_PER_SEQUENCE = 24


def compute_mask_ious(model: SegmentationModel, dataset: Dataset) -> dict[str, float]:
    """Return each sequence's mean mask IoU in percent, on single frames without tracking."""
    ious = {}
    for name, frames in dataset.items():
        labeled = [frame for frame in frames if frame.is_labeled]
        if labeled:
            stride = -(-len(labeled) // MAX_FRAMES_PER_SEQUENCE)
            values = [_compute_mask_iou(model, frame) for frame in labeled[::stride]]
            ious[name] = 100 * float(np.mean(values))
    return ious


def count_intersection_and_union(logits: LogitArray, target: LabelImage) -> tuple[int, int]:
    """Compare the mask of `logits` with `target`, which is 0, 1 or `IGNORE_INDEX`."""
    mask_logits = cv2.resize(logits[MASK_CHANNEL], target.shape[::-1])
    predicted = (mask_logits > 0) & (target != IGNORE_INDEX)
    intersection = int(np.count_nonzero(predicted & (target == 1)))
    union = int(np.count_nonzero(predicted | (target == 1)))
    return intersection, union


def _compute_mask_iou(model: SegmentationModel, frame: TrainingFrame) -> float:
    target = frame.labels[..., LabelChannel.MASK]
    intersection, union = count_intersection_and_union(predict_logits(frame, model), target)
    return intersection / union if union else 1.0
