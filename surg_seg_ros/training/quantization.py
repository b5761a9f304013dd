"""Calibrates a model directory's int8 graph on training frames, and measures what int8 costs."""

import logging
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from surg_seg_ros.core.array_types import LabelImage, RgbImage
from surg_seg_ros.engines.factory import Backend, create_engine
from surg_seg_ros.model.directory import INT8_FILES, INT8_LOSS_KEY, ModelDirectory
from surg_seg_ros.training.data.clip_sampler import ClipSampler
from surg_seg_ros.training.data.frame_bank import FrameBank
from surg_seg_ros.training.data.frames import Dataset, LabelChannel
from surg_seg_ros.training.recipe import Recipe
from surg_seg_ros.training.validation import count_intersection_and_union

log = logging.getLogger(__name__)


class LabeledPair(NamedTuple):
    left: RgbImage
    right: RgbImage
    mask: LabelImage
    """0, 1 or `IGNORE_INDEX` for each pixel of `left`."""


def quantize_model(path: Path, recipe: Recipe, dataset: Dataset) -> None:
    """Add the int8 graph to an exported directory, and its loss of mask IoU to the manifest."""
    if not (recipe.int8_frames and dataset):
        return
    if not (find_spec("openvino") and find_spec("nncf")):
        log.warning(
            "there is no int8 graph, which needs openvino and nncf: to add one, install them and "
            "run `surg-seg export MODEL --data DATA`"
        )
        return
    from surg_seg_ros.engines.openvino.quantization import add_int8_graph

    sampler = ClipSampler(FrameBank(dataset, recipe, torch.device("cpu")), recipe)
    rng = np.random.default_rng(recipe.seed)
    calibration_pairs = _sample_pairs(rng, sampler, recipe.int8_frames)
    add_int8_graph(path, [(pair.left, pair.right) for pair in calibration_pairs])
    model = ModelDirectory.open(path)
    if INT8_FILES[0] in model.manifest.sha256:
        pairs = _sample_pairs(rng, sampler, recipe.int8_frames)
        float_iou = _compute_pooled_iou(model, "openvino", pairs)
        int8_iou = _compute_pooled_iou(model, "openvino_int8", pairs)
        model.record_scores({INT8_LOSS_KEY: round(float_iou - int8_iou, 2)})


def _sample_pairs(rng: np.random.Generator, sampler: ClipSampler, count: int) -> list[LabeledPair]:
    """Return augmented clips in sequence, so that the int8 ranges suit other cameras too."""
    pairs: list[LabeledPair] = []
    while len(pairs) < count:
        clips = sampler.sample_batch(rng, batch_size=1, clip_length=2, degrade=False)
        masks = clips.labels[0, :, LabelChannel.MASK]
        pairs += map(LabeledPair, clips.left[0].numpy(), clips.right[0].numpy(), masks.numpy())
    return pairs[:count]


def _compute_pooled_iou(model: ModelDirectory, backend: Backend, pairs: list[LabeledPair]) -> float:
    """Return the mask IoU in percent over the pixels of all `pairs`, run as one sequence."""
    with closing(create_engine(model, "both", backend, threads=0)) as engine:
        counts = [
            count_intersection_and_union(engine.run(left, right), mask)
            for left, right, mask in pairs
        ]
    intersection, union = np.sum(counts, axis=0).tolist()
    return float(100 * intersection / max(union, 1))
