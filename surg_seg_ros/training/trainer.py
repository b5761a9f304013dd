"""Trains a recipe on frames in memory: the flow network first, then the segmentation networks."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from surg_seg_ros.core.labels import IGNORE_INDEX
from surg_seg_ros.errors import SettingError
from surg_seg_ros.model.directory import WEIGHTS_FILE, ModelDirectory
from surg_seg_ros.networks.segmentation_model import SegmentationModel, load_model
from surg_seg_ros.system.atomic_write import write_atomically
from surg_seg_ros.training.checkpoints import RunDirectories
from surg_seg_ros.training.data.batches import iterate_frame_batches
from surg_seg_ros.training.data.clip_sampler import ClipSampler
from surg_seg_ros.training.data.frame_bank import FrameBank
from surg_seg_ros.training.data.frames import Dataset, LabelChannel, hash_frames
from surg_seg_ros.training.data.pseudo_labels import add_pseudo_labels, needs_pseudo_labels
from surg_seg_ros.training.distributed import DistributedContext
from surg_seg_ros.training.frozen_blocks import count_frozen_blocks
from surg_seg_ros.training.initialization import (
    create_initial_model,
    freeze_parameters,
    interpolate_with_start,
)
from surg_seg_ros.training.loop import Stage, TrainingRun
from surg_seg_ros.training.objectives import FlowObjective, SegmentationObjective
from surg_seg_ros.training.optimizer import exclude_slow_convolutions_from_autocast
from surg_seg_ros.training.recipe import Recipe
from surg_seg_ros.training.validation import compute_mask_ious

log = logging.getLogger(__name__)


@contextmanager
def _flush_denormals() -> Iterator[None]:
    """Gradients decay into denormal numbers, which are slow on a CPU."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flush_denormals()
def fit_model(
    recipe: Recipe,
    dataset: Dataset,
    validation: Dataset,
    context: DistributedContext,
    directories: RunDirectories,
) -> SegmentationModel:
    """Return the trained model in evaluation mode. `validation` is only scored and logged."""
    torch.manual_seed(recipe.seed)
    model = _prepare_model(recipe, dataset, context.device)
    fingerprint = _compute_fingerprint(recipe, dataset)
    run = TrainingRun(directories, fingerprint, recipe.seed, context)
    dataset = _complete_labels(recipe, dataset, run)
    if not model.time_turner:  # the semi-supervised loss needs a flow
        dataset = {
            name: [replace(frame, follows_previous=False) for frame in frames]
            for name, frames in dataset.items()
        }
    sampler = ClipSampler(FrameBank(dataset, recipe, context.device), recipe)

    if model.time_turner:
        batch_size = context.get_local_batch_size(recipe.flow.batch_size)
        pairs = partial(_iterate_image_pairs, sampler=sampler, model=model, batch_size=batch_size)
        if any(parameter.requires_grad for parameter in model.time_turner.parameters()):
            run.run_stage(Stage("flow", FlowObjective(model), pairs, recipe.flow))
        freeze_parameters(model, ["time_turner"])

    batch_size = context.get_local_batch_size(recipe.segmentation.batch_size)
    stage = Stage(
        "segmentation",
        SegmentationObjective(model, batch_size),
        lambda rng: iterate_frame_batches(rng, sampler, model, recipe, batch_size),
        recipe.segmentation,
        (lambda objective: compute_mask_ious(objective.model, validation)) if validation else None,
    )
    run.run_stage(stage)
    interpolate_with_start(model, recipe)
    return model.eval()


def _prepare_model(recipe: Recipe, dataset: Dataset, device: torch.device) -> SegmentationModel:
    model = create_initial_model(recipe).train()
    model.to(device).to(memory_format=torch.channels_last)
    if device.type == "cpu":
        exclude_slow_convolutions_from_autocast(model)
    freeze_parameters(model, recipe.frozen)
    # Without type labels, the few instruments in the data would make the model forget the rest.
    if recipe.start_from and model.head and not _has_type_labels(dataset):
        for layer in model.head.get_type_layers():
            layer.eval().requires_grad_(False)
    if recipe.feature_reuse > 1 and not count_frozen_blocks(model.main_encoder):
        raise SettingError(
            f"feature_reuse={recipe.feature_reuse} needs a transformer encoder whose embeddings "
            "and first block are in `frozen`: freeze them, or remove feature_reuse"
        )
    return model


def _has_type_labels(dataset: Dataset) -> bool:
    type_maps = (frame.labels[..., LabelChannel.TYPES] for frame in chain(*dataset.values()))
    return any(((types > 0) & (types != IGNORE_INDEX)).any() for types in type_maps)


def _compute_fingerprint(recipe: Recipe, dataset: Dataset) -> str:
    """Cover the recipe, the content of the data, and the weights of the models that it names."""
    parts = [recipe.model_dump_json(), *dataset, hash_frames(chain(*dataset.values()))]
    for name in filter(None, (recipe.start_from, recipe.teacher)):
        parts.append(ModelDirectory.open(name).manifest.sha256[WEIGHTS_FILE])
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _complete_labels(recipe: Recipe, dataset: Dataset, run: TrainingRun) -> Dataset:
    """Add the teacher's labels, which are stored with the checkpoints.

    Without a teacher, the initial model fills in the tasks that a labeled frame lacks, so that
    fine-tuning on masks alone does not erase the parts and types.
    """
    teacher_name = recipe.teacher or recipe.start_from
    if not teacher_name:
        return dataset
    get_teacher = cache(
        lambda: load_model(ModelDirectory.open(teacher_name)).to(run.context.device)
    )
    completed = {}
    for index, (name, frames) in enumerate(dataset.items()):
        path = run.directories.checkpoints / f"labels.{index}.{run.fingerprint[:16]}.npz"
        frames = completed[name] = list(frames)
        pending = [
            frame_index
            for frame_index, frame in enumerate(frames)
            if needs_pseudo_labels(frame, include_unlabeled=bool(recipe.teacher))
        ]
        if not pending:
            continue
        if path.exists():
            with np.load(path) as stored:
                labels = stored["labels"]
        else:
            log.info("labeling %d frames of %s with %s", len(pending), name, teacher_name)
            labels = np.stack([add_pseudo_labels(frames[i], get_teacher()).labels for i in pending])
            if run.context.is_main_process:
                with write_atomically(path) as staging_path:
                    np.savez_compressed(staging_path, labels=labels)
        for frame_index, frame_labels in zip(pending, labels, strict=True):
            frames[frame_index] = replace(frames[frame_index], labels=frame_labels)
    return completed


def _iterate_image_pairs(
    rng: Generator, sampler: ClipSampler, model: SegmentationModel, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    while True:
        clips = sampler.sample_batch(rng, batch_size, clip_length=2, degrade=False)
        yield model.normalize(clips.left[:, 0]), model.normalize(clips.left[:, 1])
