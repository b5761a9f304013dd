"""Measures the flow, the prior, scene cuts, the right image and edge errors, on held-out data."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
import typer

from benchmarks.common.datasets import (
    load_stereo_pairs,
    open_held_out_recordings,
)
from benchmarks.common.folds import update_fold_results
from benchmarks.common.metrics import compute_mask_iou
from surg_seg_ros import Segmenter
from surg_seg_ros.core.array_types import LabelImage, RgbImage
from surg_seg_ros.model.directory import ModelDirectory
from surg_seg_ros.networks.flow import warp
from surg_seg_ros.networks.segmentation_model import SegmentationModel, load_model
from surg_seg_ros.pipeline.preprocessing.resize import resize_to_input
from surg_seg_ros.recordings.image_io import list_image_files, read_grayscale, read_image
from surg_seg_ros.recordings.readers.endovis import FOLDS
from surg_seg_ros.recordings.recording import Sample

FULL_RESOLUTION_SEQUENCE = 4
"""The sequence that the frames of endovis2017_fullres come from."""
PRIOR_FRAME_INTERVAL = 10


def main(data_directory: Path, runs: Path = Path("runs")) -> None:
    """--runs has the models fold0 to fold3 of `compact`, large_fold0 to large_fold3, or both."""
    update_fold_results("ablations", runs, partial(measure_model, data_directory))


def measure_model(data_directory: Path, model_paths: list[Path]) -> dict[str, Any]:
    folds = range(len(FOLDS))
    sequences_by_fold = [
        [list(recording.read([])) for recording in open_held_out_recordings(data_directory, fold)]
        for fold in folds
    ]
    sequences = [
        (model_paths[fold], samples) for fold in folds for samples in sequences_by_fold[fold]
    ]
    metrics = {}
    metrics["warped_truth_iou"] = compute_mean_percentages(
        ious for model_path, samples in sequences for ious in measure_warp_ious(model_path, samples)
    )
    metrics["prior_mask_iou"] = compute_mean_percentages(
        ious for sequence in sequences for ious in measure_prior_ious(*sequence)
    )
    metrics["after_a_cut"] = measure_false_positives_after_cuts(sequences)
    metrics["right_eye_mask_iou"] = compute_mean_percentages(
        measure_right_image_ious(data_directory, model_paths)
    )
    metrics["edge_error_pixels"] = measure_boundary_distances(
        data_directory, model_paths[find_fold(FULL_RESOLUTION_SEQUENCE)]
    )
    return metrics


def measure_warp_ious(model_path: Path, samples: list[Sample]) -> Iterator[dict[str, float]]:
    """Yield the IoU of each ground-truth mask with the previous one, warped by each flow method."""
    model = load_model(ModelDirectory.open(model_path)).requires_grad_(False)
    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for previous, current in pairwise(samples):
        # Warping samples along the backward flow, from the current frame to the previous one.
        images = [current.frame.left, previous.frame.left]
        previous_mask = get_ground_truth_mask(previous)
        model_flow = estimate_model_flow(model, images)
        scale = torch.tensor(previous_mask.shape[::-1]) / torch.tensor(model.architecture.size)
        model_flow = model_flow * scale[:, None, None]
        dis_flow = dis.calc(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images), None)
        flows = {
            "ours": F.interpolate(model_flow, previous_mask.shape, mode="bilinear"),
            "dis": torch.from_numpy(dis_flow).permute(2, 0, 1)[None],
        }
        masks = {name: warp_mask(previous_mask, flow) for name, flow in flows.items()}
        masks["unwarped"] = previous_mask
        current_mask = get_ground_truth_mask(current)
        yield {name: compute_mask_iou(mask, current_mask) for name, mask in masks.items()}


def estimate_model_flow(model: SegmentationModel, images: list[RgbImage]) -> torch.Tensor:
    """Return the (1, 2, h, w) flow from the first image to the second, in model input pixels."""
    time_turner = model.time_turner
    assert time_turner
    features = []
    for image in images:
        batch = torch.from_numpy(resize_to_input(image, model.architecture.size))[None]
        small = time_turner.downsample(model.normalize(batch))
        features.append(time_turner.flow.extract_features(small))
    return time_turner.config.flow_shrink * time_turner.flow(*features)


def warp_mask(mask: LabelImage, flow: torch.Tensor) -> LabelImage:
    warped = warp(torch.from_numpy(mask)[None, None], flow)
    return (warped[0, 0] > 127).byte().numpy()


def measure_prior_ious(model_path: Path, samples: list[Sample]) -> Iterator[dict[str, float]]:
    """Yield the mask IoU of a subset of frames, after their previous frame and after a reset."""
    with Segmenter(model_path, backend="openvino") as segmenter:
        for previous, current in islice(pairwise(samples), 0, None, PRIOR_FRAME_INTERVAL):
            ious = {}
            for name, inputs in (("with_prior", [previous, current]), ("without_prior", [current])):
                segmenter.reset()
                for sample in inputs:
                    result = segmenter(sample.frame.left)
                ious[name] = compute_mask_iou(result.mask, get_ground_truth_mask(current))
            yield ious


def measure_false_positives_after_cuts(
    sequences: list[tuple[Path, list[Sample]]],
) -> dict[str, float]:
    """Measure the masked area of each instrument-free frame, on the third frame after a cut.

    The frame before the cut is the one of the same sequence with the most instrument pixels.
    """
    masked_percentages = []
    for model_path, samples in sequences:
        fullest = max(samples, key=lambda sample: np.count_nonzero(get_ground_truth_mask(sample)))
        empty_images = [
            sample.frame.left
            for sample in samples
            if sample.ground_truth and not np.any(sample.ground_truth.types)
        ]
        if not empty_images:
            continue
        with Segmenter(model_path, backend="openvino") as segmenter:
            for empty_image in empty_images:
                segmenter.reset()
                for image in 3 * [fullest.frame.left] + 3 * [empty_image]:
                    result = segmenter(image)
                masked_percentages.append(100 * (result.mask > 0).mean())
    return {
        "cuts": len(masked_percentages),
        "mean_percent": round(float(np.mean(masked_percentages)), 3),
        "median_percent": round(float(np.median(masked_percentages)), 3),
        "worst_percent": round(float(np.max(masked_percentages)), 3),
    }


def measure_right_image_ious(
    data_directory: Path, model_paths: list[Path]
) -> Iterator[dict[str, float]]:
    """Yield each pair's mask IoU with its real right image, and with the left image twice."""
    for sequence, (left, right, ground_truth) in enumerate(load_stereo_pairs(data_directory), 1):
        ious = {}
        for name, right_input in (("real", right), ("copy_of_left", left)):
            with Segmenter(model_paths[find_fold(sequence)], backend="openvino") as segmenter:
                ious[name] = compute_mask_iou(segmenter(left, right_input).mask, ground_truth)
        yield ious


def measure_boundary_distances(data_directory: Path, model_path: Path) -> dict[str, float]:
    """Return percentiles of the symmetric boundary distance, in pixels of 1920x1080 frames."""
    directory = data_directory / "endovis2017_fullres"
    distances = []
    with Segmenter(model_path, backend="openvino") as segmenter:
        for path in list_image_files(directory / "images"):
            predicted_boundary = find_boundary(segmenter(read_image(path)).mask)
            true_boundary = find_boundary(read_grayscale(directory / "parts" / path.name))
            distances.append(compute_distance_map(true_boundary)[predicted_boundary])
            distances.append(compute_distance_map(predicted_boundary)[true_boundary])
    median, p90 = np.percentile(np.concatenate(distances), [50, 90]).round(1).tolist()
    return {"median": median, "p90": p90}


def find_boundary(labels: LabelImage) -> np.ndarray:
    mask = np.minimum(labels, 1)
    return mask > cv2.erode(mask, np.ones((3, 3), np.uint8))


def compute_distance_map(boundary: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~boundary).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def get_ground_truth_mask(sample: Sample) -> LabelImage:
    assert sample.ground_truth
    assert sample.ground_truth.mask is not None
    return sample.ground_truth.mask


def find_fold(sequence: int) -> int:
    """Return the fold that holds `sequence` out."""
    return next(fold for fold, sequences in enumerate(FOLDS) if sequence in sequences)


def compute_mean_percentages(measurements: Iterable[dict[str, float]]) -> dict[str, float]:
    rows = list(measurements)
    return {name: round(100 * float(np.mean([row[name] for row in rows])), 1) for name in rows[0]}


if __name__ == "__main__":
    typer.run(main)
