"""Samples batches of augmented clips on the training device."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from surg_seg_ros.core.array_types import FloatArray
from surg_seg_ros.training.augmentation import copy_paste, geometric, photometric, scene
from surg_seg_ros.training.augmentation.clips import Clips, to_device
from surg_seg_ros.training.augmentation.degradations import DEGRADATIONS
from surg_seg_ros.training.augmentation.noise import sample_noise
from surg_seg_ros.training.augmentation.sutures import add_sutures
from surg_seg_ros.training.augmentation.synthetic_stereo import synthesize_right_images
from surg_seg_ros.training.data.frame_bank import FrameBank, FrameSource
from surg_seg_ros.training.data.frames import LabelChannel
from surg_seg_ros.training.data.instance_crops import InstanceCrop
from surg_seg_ros.training.recipe import Recipe

STILL_CLIP_PROBABILITY = 0.55
"""EndoVis is at 2 Hz and cameras are at 25 to 60 Hz, so these clips deform a single frame."""
MONO_PROBABILITY = 0.25
"""How often both eyes are equal, as they are with a mono camera."""
BLACK_PADDING_PROBABILITY = 0.4
"""Black margins teach that a camera's border is not a dark shaft. Other clips are reflected."""
FIRST_PASTED_INSTANCE_ID = 200
MAX_PASTE_COUNT = 3


class ClipBatch(NamedTuple):
    left: Tensor
    """uint8 (batch, time, height, width, 3), like `right`."""
    right: Tensor
    labels: Tensor
    """uint8 (batch, time, 4, height, width), by `LabelChannel`."""
    uses_previous_labels: np.ndarray
    """bool (batch, time): the frame is unlabeled, and has the labels of the frame before it."""


class ClipSampler:
    def __init__(self, bank: FrameBank, recipe: Recipe) -> None:
        self._bank = bank
        self._probabilities = recipe.augmentation
        self._source_probabilities = {
            FrameSource.SYNTHETIC_SCENE: recipe.synthetic_share,
            FrameSource.INPAINTED: recipe.augmentation.bare_tissue,
            FrameSource.BENCH_TOP: recipe.augmentation.bench_top,
        }

    @torch.no_grad()
    def sample_batch(
        self, rng: Generator, batch_size: int, clip_length: int, *, degrade: bool = True
    ) -> ClipBatch:
        bank = self._bank
        probabilities = self._probabilities
        sources = self._sample_sources(rng, batch_size)
        indices = self._sample_frame_indices(rng, sources, clip_length)
        camera_speed = np.where(rng.random(batch_size) < 0.4, 0, rng.uniform(0, 0.012, batch_size))
        views = geometric.sample_views(rng, batch_size, bank.size)
        views = geometric.add_motion(rng, views, camera_speed, clip_length, bank.size)
        clips = self._warp_frames(rng, indices, views)

        def sample_rows(probability: float) -> np.ndarray:
            return np.flatnonzero(rng.random(batch_size) < probability)

        if len(rows := sample_rows(probabilities.discolored)):
            scene.discolor_background(rng, clips, clips.select_rows(rows))
        if len(rows := sample_rows(probabilities.distractors)):
            copy_paste.paste_distractors(rng, clips, bank, rows)
        for layer in self._sample_layers(rng, sources, indices, views):
            copy_paste.paste_instruments(rng, clips, bank, layer)
        if len(rows := sample_rows(probabilities.sutures)):
            add_sutures(rng, clips, clips.select_rows(rows))
        if len(rows := sample_rows(probabilities.backlit)):
            scene.add_backlighting(rng, clips, clips.select_rows(rows))
        grayscale = {photometric.convert_to_grayscale: probabilities.grayscale}
        photometric.apply_effects(rng, clips.images, photometric.SCENE_EFFECTS | grayscale)
        if degrade:
            self._degrade_frames(rng, clips)
        for augment, probability in (
            (scene.add_round_view, probabilities.round_view),
            (partial(scene.add_overlays, overlays=bank.overlays), probabilities.overlays),
        ):
            if len(rows := sample_rows(probability)):
                augment(rng, clips, clips.select_rows(rows))
        photometric.apply_effects(rng, clips.images, photometric.CAMERA_EFFECTS)

        images = clips.images.mul_(255).add_(0.5).clamp_(0, 255).byte()
        left, right = (eye.movedim(2, -1).contiguous() for eye in images.unbind(2))
        mono_rows = clips.select_rows(sample_rows(MONO_PROBABILITY))
        right[mono_rows] = left[mono_rows]
        return ClipBatch(left, right, clips.labels, self._borrow_labels(clips, indices))

    def _sample_sources(self, rng: Generator, batch_size: int) -> list[FrameSource]:
        sources = [*self._source_probabilities, FrameSource.DATASET]
        thresholds = np.cumsum(list(self._source_probabilities.values()))
        return [sources[index] for index in np.searchsorted(thresholds, rng.random(batch_size))]

    def _sample_frame_indices(
        self, rng: Generator, sources: list[FrameSource], clip_length: int
    ) -> np.ndarray:
        """Return (batch, time). Clips run forward or backward, and stop at a gap in time."""
        bank = self._bank
        current = np.concatenate([bank.sample_indices(rng, source, 1) for source in sources])
        is_still = rng.random(len(sources)) < STILL_CLIP_PROBABILITY
        direction = np.where(is_still, 0, rng.choice([-1, 1], len(sources)))
        columns = [current]
        for _ in range(1, clip_length):
            has_neighbor = bank.follows_previous[np.maximum(current, current + direction)]
            current = np.where(has_neighbor, current + direction, current)
            columns.append(current)
        return np.stack(columns, 1)

    def _warp_frames(self, rng: Generator, indices: np.ndarray, views: FloatArray) -> Clips:
        """Apply one transform to the labels and to both eyes, so that real pairs stay consistent.

        A mirrored pair has the disparity of a pair whose eyes are swapped, which is how the right
        eye is segmented.
        """
        bank = self._bank
        device = bank.device
        grid = geometric.make_source_grid(views, bank.size, device)
        for time in range(1, indices.shape[1]):
            for axis in range(2):
                coordinates = grid[:, time, axis]
                coordinates += sample_noise(rng, coordinates, {5: 0.005 * bank.size[0]})
        is_reflected = to_device(
            rng.random(len(grid)) > BLACK_PADDING_PROBABILITY, device, torch.bool
        )
        is_visible = geometric.compute_inside_mask(grid) | is_reflected.view(-1, 1, 1, 1, 1)
        gain = is_visible / 255

        label_grid = grid + to_device(bank.label_offsets[indices], device)[..., None, None, None]
        labels = geometric.sample_pixels(
            bank.get_labels(indices), label_grid, "nearest", "reflection"
        )
        labels = labels.byte() * is_visible
        left = gain * geometric.sample_pixels(
            bank.get_images(indices), grid, "bilinear", "reflection"
        )
        clips = Clips(left[:, :, None].repeat(1, 1, 2, 1, 1, 1), labels)

        has_right = bank.has_right[indices].all(1)
        if has_right.any():
            rows = clips.select_rows(np.flatnonzero(has_right))
            stored = bank.get_right_images(indices[has_right])
            right = geometric.sample_pixels(stored, grid[rows], "bilinear", "reflection")
            clips.images[rows, :, 1] = gain[rows] * right
        if not has_right.all():
            rows = clips.select_rows(np.flatnonzero(~has_right))
            foreground = labels[rows][:, :, LabelChannel.INSTANCES, None] > 0
            clips.images[rows, :, 1] = synthesize_right_images(rng, left[rows], foreground)
        return clips

    def _sample_layers(
        self, rng: Generator, sources: list[FrameSource], indices: np.ndarray, views: FloatArray
    ) -> list[copy_paste.PasteLayer]:
        """Choose what to paste. No probe goes on a bench, where black shafts resemble it."""
        bank = self._bank
        crops_by_layer: list[dict[int, InstanceCrop]] = [{} for _ in range(MAX_PASTE_COUNT + 1)]
        held: dict[int, InstanceCrop] = {}
        holders = []
        for row, source in enumerate(sources):
            frame_index = int(indices[row, 0])
            allows_probe = not bank.is_bench[frame_index]
            crops = [
                bank.sample_crop(rng, allows_probe=allows_probe)
                for _ in range(self._sample_paste_count(rng, source))
            ]
            if allows_probe and rng.random() < self._probabilities.rods:
                crops.insert(0, _choose_crop(rng, bank.rod_crops))
            for layer_crops, crop in zip(crops_by_layer, filter(None, crops), strict=False):
                layer_crops[row] = crop
            own_crops = bank.crops_by_frame.get(frame_index)
            is_still = (indices[row] == frame_index).all()
            if allows_probe and own_crops and is_still and rng.random() < self._probabilities.held:
                is_real = bank.probe_crops and rng.random() < 0.6
                held[row] = _choose_crop(rng, bank.probe_crops if is_real else bank.rod_crops)
                holders.append(_choose_crop(rng, own_crops))

        layers = []
        if held:
            rows = np.array(list(held))
            matrices = copy_paste.align_tips(rng, list(held.values()), holders, views[rows])
            instance_id = FIRST_PASTED_INSTANCE_ID - 1
            layers.append(
                copy_paste.PasteLayer(rows, list(held.values()), matrices, instance_id, True)
            )
        for instance_id, layer_crops in enumerate(crops_by_layer, FIRST_PASTED_INSTANCE_ID):
            if layer_crops:
                rows = np.array(list(layer_crops))
                chosen = list(layer_crops.values())
                speed = np.exp(rng.uniform(np.log(0.002), np.log(0.04), len(rows)))
                matrices = copy_paste.sample_placements(
                    rng, chosen, speed, views.shape[1], bank.size
                )
                layers.append(copy_paste.PasteLayer(rows, chosen, matrices, instance_id))
        return layers

    def _sample_paste_count(self, rng: Generator, source: FrameSource) -> int:
        if source in (FrameSource.INPAINTED, FrameSource.BENCH_TOP):
            return int(rng.choice(MAX_PASTE_COUNT + 1, p=[0.17, 0.23, 0.4, 0.2]))
        if source is FrameSource.DATASET and rng.random() < self._probabilities.pasted:
            return int(rng.choice([1, 2], p=[0.7, 0.3]))
        return 0

    def _degrade_frames(self, rng: Generator, clips: Clips) -> None:
        probability = self._probabilities.degraded / len(DEGRADATIONS)
        for time in range(1, clips.images.shape[1]):
            effects = dict.fromkeys(DEGRADATIONS, probability)
            photometric.apply_effects(rng, clips.images[:, time], effects)

    def _borrow_labels(self, clips: Clips, indices: np.ndarray) -> np.ndarray:
        is_labeled = self._bank.is_labeled[indices]
        uses_previous_labels = np.zeros_like(is_labeled)
        uses_previous_labels[:, 1:] = is_labeled[:, :-1] & ~is_labeled[:, 1:]
        for row, time in np.argwhere(uses_previous_labels).tolist():
            clips.labels[row, time] = clips.labels[row, time - 1]
        return uses_previous_labels


def _choose_crop(rng: Generator, crops: list[InstanceCrop]) -> InstanceCrop:
    return crops[rng.integers(len(crops))]
