"""Measures the shipped models on data that neither of them was trained on."""

from pathlib import Path
from typing import get_args

import numpy as np
import typer

from benchmarks.common.datasets import list_endovis2015_clips, read_endovis2015_clip
from benchmarks.common.metrics import compute_labeled_mask_iou, compute_mask_iou
from benchmarks.common.reporting import save_results
from surg_seg_ros import Segmenter
from surg_seg_ros.core.labels import PROBE
from surg_seg_ros.model.architecture import Networks
from surg_seg_ros.training.data.labs import read_lab_images


def main(data_directory: Path, models: list[str], frame_stride: int = 5) -> None:
    """Score each of MODELS, on every `frame_stride`th frame of the videos."""
    metrics = {}
    for model in models:
        with Segmenter(model, backend="openvino") as segmenter:
            rows = score_other_labs(segmenter, data_directory)
            rows |= score_videos(segmenter, data_directory, frame_stride)
            has_int8 = "int8.xml" in segmenter.model.manifest.sha256
        for networks in get_args(Networks)[1:]:
            with Segmenter(model, networks, "openvino") as segmenter:
                iou = score_other_labs(segmenter, data_directory)["open_h_mask_iou"]
                rows[f"open_h_mask_iou, {networks}"] = iou
        if has_int8:
            with Segmenter(model, backend="openvino_int8") as segmenter:
                int8_rows = score_other_labs(segmenter, data_directory)
                int8_rows |= score_videos(segmenter, data_directory, frame_stride)
            rows |= {f"{name}, int8": value for name, value in int8_rows.items()}
        metrics[model] = rows
    save_results("accuracy", {"frame_stride": frame_stride, **metrics})


def score_other_labs(segmenter: Segmenter, data_directory: Path) -> dict[str, float]:
    """Score single stills, none of which shows the probe. Ignored pixels are left out."""
    ious = []
    false_probe_count = 0
    for still in read_lab_images(data_directory / "labs/validation/open_h"):
        assert still.mask is not None
        segmenter.reset()
        result = segmenter(still.left, still.right)
        ious.append(compute_labeled_mask_iou(result.mask, still.mask))
        false_probe_count += int((result.types == PROBE).any())
    return {
        "open_h_frames": len(ious),
        "open_h_mask_iou": round(100 * float(np.mean(ious)), 1),
        "open_h_frames_with_a_false_probe": false_probe_count,
    }


def score_videos(segmenter: Segmenter, data_directory: Path, stride: int) -> dict[str, float]:
    metrics = {}
    for directory in list_endovis2015_clips(data_directory):
        segmenter.reset()
        ious = [
            compute_mask_iou(segmenter(frame.left, stamp=frame.stamp).mask, ground_truth)
            for index, (frame, ground_truth) in enumerate(read_endovis2015_clip(directory))
            if index % stride == 0
        ]
        metrics[f"endovis2015_{directory.name}_mask_iou"] = round(100 * float(np.mean(ious)), 1)
    return metrics


if __name__ == "__main__":
    typer.run(main)
