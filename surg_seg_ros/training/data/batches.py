"""Turns sampled clips into a stream of training steps, optionally with cached features."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from surg_seg_ros.networks.segmentation_model import SegmentationModel
from surg_seg_ros.training.data.clip_sampler import ClipBatch, ClipSampler
from surg_seg_ros.training.frozen_blocks import run_frozen_blocks
from surg_seg_ros.training.objectives import FrameBatch
from surg_seg_ros.training.optimizer import create_autocast
from surg_seg_ros.training.recipe import Recipe

STALE_STATE_PROBABILITY = 0.35
"""How often a clip inherits the state of an unrelated clip, as after a cut."""
MAX_CACHE_BYTES = 8 << 30
EncodedClips = tuple[ClipBatch, Tensor | None]


def iterate_frame_batches(
    rng: Generator, sampler: ClipSampler, model: SegmentationModel, recipe: Recipe, batch_size: int
) -> Iterator[FrameBatch]:
    batches: Iterator[EncodedClips] = (
        (sampler.sample_batch(rng, batch_size, recipe.clip_length), None) for _ in count()
    )
    if recipe.feature_reuse > 1:
        batches = _replay_with_cached_tokens(rng, batches, model, recipe.feature_reuse)
    for clips, tokens in batches:
        keeps_state = rng.random(batch_size) < STALE_STATE_PROBABILITY
        for time in range(recipe.clip_length):
            yield FrameBatch(
                clips.left[:, time],
                clips.right[:, time],
                clips.labels[:, time],
                clips.uses_previous_labels[:, time],
                keeps_state,
                None if tokens is None else tokens[:, time].float(),
            )
            keeps_state = np.ones(batch_size, bool)


def _replay_with_cached_tokens(
    rng: Generator, batches: Iterator[EncodedClips], model: SegmentationModel, reuse: int
) -> Iterator[EncodedClips]:
    """Encode one new batch, then yield `reuse` batches of cached clips, the less used first."""
    encoder = model.main_encoder
    cache: list[tuple[ClipBatch, Tensor]] = []
    use_counts: list[int] = []
    for clips, _ in batches:
        batch_size = len(clips.left)
        with torch.no_grad(), create_autocast(clips.left.device):
            tokens = [
                run_frozen_blocks(encoder, model.normalize(clip)).half() for clip in clips.left
            ]
        for row, clip_tokens in enumerate(tokens):
            clip = ClipBatch._make(field[row] for field in clips)
            cache.append((clip, clip_tokens))
            use_counts.append(0)
        clip_bytes = tokens[0].nbytes + sum(field[0].nbytes for field in clips)
        capacity = max(MAX_CACHE_BYTES // clip_bytes, batch_size)
        del cache[:-capacity], use_counts[:-capacity]
        for _ in range(reuse):
            weights = 1 / (1.0 + np.array(use_counts)) ** 2
            chosen = rng.choice(len(cache), batch_size, replace=False, p=weights / weights.sum())
            for index in chosen:
                use_counts[index] += 1
            left, right, labels, borrowed = zip(*(cache[index][0] for index in chosen), strict=True)
            stacked = ClipBatch(
                torch.stack(left), torch.stack(right), torch.stack(labels), np.stack(borrowed)
            )
            yield stacked, torch.stack([cache[index][1] for index in chosen])
