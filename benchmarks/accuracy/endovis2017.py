"""Four-fold cross-validation on EndoVis 2017, with the held-out frames of all folds pooled."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import numpy as np
import typer

from benchmarks.common.datasets import open_held_out_recordings
from benchmarks.common.folds import update_fold_results
from surg_seg_ros import Result, Segmenter
from surg_seg_ros.core.labels import PART_NAMES, PROBE, LabelSet
from surg_seg_ros.evaluation.batch import evaluate_recordings
from surg_seg_ros.evaluation.evaluator import Evaluator
from surg_seg_ros.evaluation.summary import summarize_evaluation
from surg_seg_ros.model.architecture import Networks
from surg_seg_ros.model.directory import INT8_FILES, ModelDirectory
from surg_seg_ros.offline.runner import SegmentedSample, segment_recording
from surg_seg_ros.pipeline.upsampling import (
    QUANTIZATION_ZERO_POINT,
    upsample_argmax,
    upsample_logits,
)

TUNING_FOLDS = (0, 1)
"""The folds on which the recipes and the thresholds were tuned."""


def main(data_directory: Path, runs: Path = Path("runs"), single_networks: bool = True) -> None:
    """--runs has the models fold0 to fold3 of `compact`, large_fold0 to large_fold3, or both.

    --no-single-networks omits the scores of each network alone, which take most of the time.
    """
    choices = get_args(Networks) if single_networks else ("both",)
    update_fold_results("endovis2017", runs, partial(measure_model, data_directory, choices))


def measure_model(
    data_directory: Path, choices: tuple[Networks, ...], model_paths: list[Path]
) -> dict[str, Any]:
    """Return the results for each choice of networks, with int8 scores if every fold has int8."""
    metrics: dict[str, Any] = {
        networks: cross_validate(data_directory, model_paths, networks) for networks in choices
    }
    if all(INT8_FILES[0] in ModelDirectory.open(path).manifest.sha256 for path in model_paths):
        int8_evaluators = []
        for fold, model_path in enumerate(model_paths):
            recordings = open_held_out_recordings(data_directory, fold)
            int8_evaluators += evaluate_recordings(recordings, model_path, "openvino_int8")
        metrics["both"]["scores_in_int8"] = compute_pooled_scores(int8_evaluators)
    return metrics


def cross_validate(
    data_directory: Path, model_paths: list[Path], networks: Networks
) -> dict[str, Any]:
    per_pixel_evaluator = Evaluator("per-pixel argmax")
    evaluators_by_fold = []
    for fold, model_path in enumerate(model_paths):
        evaluators = []
        with Segmenter(model_path, networks, "openvino") as segmenter:
            for recording in open_held_out_recordings(data_directory, fold):
                samples = segment_recording(recording, segmenter, [])
                evaluator = Evaluator(recording.name)
                evaluator.add_results(record_per_pixel_labels(samples, per_pixel_evaluator))
                evaluators.append(evaluator)
        evaluators_by_fold.append(evaluators)

    test_folds = [
        evaluators for fold, evaluators in enumerate(evaluators_by_fold) if fold not in TUNING_FOLDS
    ]
    summary = summarize_evaluation(list(chain(*evaluators_by_fold)))
    return summary.model_dump(exclude_defaults=True) | {
        "folds": [compute_pooled_scores(evaluators) for evaluators in evaluators_by_fold],
        "scores_without_guiding_folds": compute_pooled_scores(chain(*test_folds)),
        "scores_without_tracking": compute_pooled_scores([per_pixel_evaluator]),
        "setup": {"networks": networks, "backend": segmenter.backend},
    }


def compute_pooled_scores(evaluators: Iterable[Evaluator]) -> dict[str, Any]:
    return summarize_evaluation(list(evaluators)).model_dump()["scores"]


def record_per_pixel_labels(
    samples: Iterator[SegmentedSample], evaluator: Evaluator
) -> Iterator[SegmentedSample]:
    """Yield `samples` unchanged, and add the per-pixel labels of each to `evaluator`."""
    for segmented in samples:
        prediction = classify_pixels(segmented.result)
        evaluator.add_prediction(segmented.sample, prediction, segmented.seconds)
        yield segmented


def classify_pixels(result: Result) -> LabelSet:
    """Return the per-pixel argmax of the logits, without instance grouping or type voting."""
    logits = result.named_logits
    roi_size = result.roi.size
    is_instrument = upsample_logits(logits.mask, roi_size) > QUANTIZATION_ZERO_POINT
    is_probe = upsample_logits(logits.probe, roi_size) > QUANTIZATION_ZERO_POINT
    part_ids = upsample_argmax(logits.parts, range(1, len(PART_NAMES)), roi_size)
    type_ids = upsample_argmax(logits.robotic_types, range(1, PROBE), roi_size)
    width, height = result.size
    mask, parts, types = np.zeros((3, height, width), np.uint8)
    result.roi.crop(mask)[:] = np.where(is_instrument, 255, 0)
    result.roi.crop(parts)[:] = np.where(is_instrument, part_ids, 0)
    result.roi.crop(types)[:] = np.where(is_instrument, type_ids, np.where(is_probe, PROBE, 0))
    return LabelSet(mask, parts, types)


if __name__ == "__main__":
    typer.run(main)
