"""Measures what `surg-seg adapt` gains on a new camera, what it forgets and how long it takes."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from benchmarks.common.datasets import read_endovis2015_clip
from benchmarks.common.metrics import compute_labeled_mask_iou, compute_mask_iou, compute_task_ious
from benchmarks.common.project import CLI_COMMAND
from benchmarks.common.reporting import save_results
from surg_seg_ros import Segmenter
from surg_seg_ros.evaluation.batch import evaluate_recordings
from surg_seg_ros.recordings.factory import open_recordings
from surg_seg_ros.recordings.recording import ReadOptions
from surg_seg_ros.training.data.labs import read_lab_images

FRAME_STRIDE = 4


def main(
    data_directory: Path,
    model: str = "compact",
    teacher: str = "large",
    *,
    bench: bool = False,
    steps: int | None = None,
) -> None:
    """Adapt to the first half of EndoVis 2015's second clip, and score the second half.

    With --bench, adapt to the JIGSAWS suturing video, and score the labeled stills of the other
    suturing trials. --model must then be one that has not trained on JIGSAWS.
    """
    score_model: Callable[[Segmenter], list[float]]
    if bench:
        [left] = data_directory.glob("jigsaws_stereo/Suturing*1.avi")
        arguments = [str(left), "--right", str(left).removesuffix("1.avi") + "2.avi"]
        score_model = partial(score_suturing_stills, data_directory / "labs/train/jigsaws")
    else:
        clip_directory = data_directory / "endovis2015_video/Dataset2"
        half = sum(1 for _ in read_endovis2015_clip(clip_directory)) // 2
        arguments = [str(clip_directory / "Video.avi"), "--frames", str(half)]
        score_model = partial(score_clip, clip_directory, half)
    arguments += ["--start-from", model, "--teacher", teacher]
    if steps:
        arguments += ["--steps", str(steps)]

    with TemporaryDirectory() as directory:
        models = {"before": model, "after": f"{directory}/adapted", "teacher": teacher}
        start_time = time.monotonic()
        subprocess.run([*CLI_COMMAND, "adapt", *arguments, "-o", models["after"]], check=True)
        minutes = round((time.monotonic() - start_time) / 60, 1)
        metrics: dict[str, Any] = {} if bench else {"minutes": minutes}
        for name, path in models.items():
            with Segmenter(path) as segmenter:
                mask_iou = round(100 * float(np.mean(score_model(segmenter))), 1)
                metrics[name] = {"backend": segmenter.backend, "mask": mask_iou}
        # The model trained on these sequences, so a lower score afterward is what it forgot.
        sequences = open_recordings([data_directory / "endovis2017"], ReadOptions())
        for name in ("before", "after"):
            evaluators = evaluate_recordings(sequences, models[name])
            metrics[name]["endovis2017"] = compute_task_ious(evaluators)
    save_results("adaptation_bench" if bench else "adaptation", metrics)


def score_clip(clip_directory: Path, first_index: int, segmenter: Segmenter) -> list[float]:
    return [
        compute_mask_iou(segmenter(frame.left, stamp=frame.stamp).mask, ground_truth)
        for index, (frame, ground_truth) in enumerate(read_endovis2015_clip(clip_directory))
        if index >= first_index and index % FRAME_STRIDE == 0
    ]


def score_suturing_stills(lab_directory: Path, segmenter: Segmenter) -> list[float]:
    ious = []
    for still in read_lab_images(lab_directory):
        if still.mask is not None and still.name.startswith("Suturing"):
            segmenter.reset()
            mask = segmenter(still.left).mask  # The eyes of some trials have different sizes.
            ious.append(compute_labeled_mask_iou(mask, still.mask))
    return ious


if __name__ == "__main__":
    typer.run(main)
