"""The whole of `surg-seg adapt`: select frames, label them, fine-tune and compare."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from surg_seg_ros.core.frame import Frame
from surg_seg_ros.errors import RecordingError
from surg_seg_ros.model.directory import COMPACT_MODEL, LARGE_MODEL, ModelDirectory
from surg_seg_ros.pipeline.preprocessing.preprocessor import Preprocessor
from surg_seg_ros.pipeline.segmenter import Segmenter
from surg_seg_ros.recordings.factory import open_recordings
from surg_seg_ros.recordings.image_io import write_png
from surg_seg_ros.recordings.recording import ReadOptions, Recording
from surg_seg_ros.recordings.writers.output import Output, get_model_path
from surg_seg_ros.recordings.writers.ownership import OutputKind
from surg_seg_ros.training.adaptation.contact_sheet import draw_contact_sheet
from surg_seg_ros.training.adaptation.labeling import ConsistencyLabeler
from surg_seg_ros.training.adaptation.selection import select_diverse_frames
from surg_seg_ros.training.checkpoints import RunDirectories
from surg_seg_ros.training.data.frames import (
    Dataset,
    LabelChannel,
    TrainingFrame,
    make_ignored_labels,
)
from surg_seg_ros.training.data.sequences import load_sequence
from surg_seg_ros.training.distributed import open_distributed_context
from surg_seg_ros.training.export import export_graph, save_weights
from surg_seg_ros.training.quantization import quantize_model
from surg_seg_ros.training.recipe import Recipe, read_recipe
from surg_seg_ros.training.trainer import fit_model
from surg_seg_ros.training.workflow import describe_training

RECIPE_PATH = Path(__file__).with_name("recipe.yaml")
CONTACT_SHEET_FILE = "contact_sheet.png"
TEACHER_FRAME_COUNT = 64
EMPTY_FRAME_COUNT = 16
CONTACT_SHEET_FRAME_COUNT = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdaptationInputs:
    path: Path
    read_options: ReadOptions = field(default_factory=ReadOptions)
    """Its `ground_truth`, if any, is trained on together with the teacher's labels."""
    empty_path: Path | None = None
    """A recording of the scene without instruments."""
    scene_settings: dict[str, Any] = field(default_factory=dict)
    """Keywords of `Segmenter`: `crop`, `allowed_types`, `max_instruments` and `ignore_mask`."""
    initial_model: str = COMPACT_MODEL
    teacher: str = LARGE_MODEL


def adapt_model(
    inputs: AdaptationInputs, output: Path, *, steps: int | None = None, force: bool = False
) -> None:
    """Write a model directory with a contact sheet, resuming an interrupted run."""
    options = inputs.read_options
    sources = [inputs.path, inputs.empty_path, options.right, options.ground_truth]
    sources += map(get_model_path, (inputs.initial_model, inputs.teacher))
    model_output = Output(output, OutputKind.MODEL, force=force, inputs=sources)
    recipe = _create_recipe(inputs.initial_model, steps)
    directories = RunDirectories.beside(output)
    crop = inputs.scene_settings.get("crop", "auto")

    recording = _open_one_recording(inputs.path, options)
    dataset: Dataset = {}
    if options.ground_truth:
        dataset[f"{recording.name}/corrected"] = load_sequence(recording.read([]), recipe, crop)
    if inputs.empty_path:
        empty_options = replace(
            options, right=None, ground_truth=None, start=0, max_frame_count=None
        )
        empty_recording = _open_one_recording(inputs.empty_path, empty_options)
        dataset[f"{recording.name}/empty"] = [
            _make_frame(frame, recipe, crop, np.zeros_like(make_ignored_labels(recipe.size)))
            for frame, _ in _read_diverse_frames(empty_recording, EMPTY_FRAME_COUNT)
        ]
    pairs = list(_read_diverse_frames(recording, TEACHER_FRAME_COUNT))
    dataset[recording.name] = _label_frames(pairs, inputs, recipe)

    with open_distributed_context() as context:
        model = fit_model(recipe, dataset, {}, context, directories)
    record = describe_training(recipe, dataset)
    record["teacher"] = ModelDirectory.open(inputs.teacher).manifest.training
    record["frames"] = {
        name: 0 if name == recording.name else sum(frame.is_labeled for frame in frames)
        for name, frames in dataset.items()
    }
    record["model_labelled_frames"] = {recording.name: len(pairs)}
    with model_output.write() as path:
        save_weights(model, path, record)
        export_graph(path)
        quantize_model(path, recipe, dataset)
        stride = -(-len(pairs) // CONTACT_SHEET_FRAME_COUNT)
        _write_contact_sheet([frame for frame, _ in pairs[::stride]], inputs, path)
    directories.delete_checkpoints()


def _create_recipe(initial_model: str, steps: int | None) -> Recipe:
    recipe = read_recipe(RECIPE_PATH)
    schedule = recipe.segmentation.model_copy(update={"steps": steps or recipe.segmentation.steps})
    return recipe.model_copy(update={"start_from": initial_model, "segmentation": schedule})


def _open_one_recording(path: Path, options: ReadOptions) -> Recording:
    first, *others = open_recordings([path], options)
    if others:
        raise RecordingError(f"{path} holds {len(others) + 1} sequences: pass one of them")
    return first


def _read_diverse_frames(recording: Recording, count: int) -> Iterator[tuple[Frame, Frame | None]]:
    """Yield each selected frame with its predecessor in time, if it has one."""
    log.info("selecting frames of %s", recording.name)
    warnings: list[str] = []
    indices = set(select_diverse_frames(recording.read(warnings), count))
    for warning in warnings:
        log.warning("%s: %s", recording.name, warning)
    if not indices:
        raise RecordingError(f"every frame of {recording.name} is blank: check the camera's light")
    previous = None
    for sample in recording.read([]):
        frame = sample.frame
        if sample.index in indices:
            yield frame, previous if frame.is_continuous_with(previous) else None
        previous = frame


def _make_frame(frame: Frame, recipe: Recipe, crop: str, labels: np.ndarray) -> TrainingFrame:
    images = Preprocessor(recipe.size, crop)(frame.left, frame.right)
    return TrainingFrame(images.left, labels, images.right, is_bench=True)


def _label_frames(
    pairs: list[tuple[Frame, Frame | None]],
    inputs: AdaptationInputs,
    recipe: Recipe,
) -> list[TrainingFrame]:
    """Return the frames with the teacher's labels, which a resumed run computes again."""
    settings = inputs.scene_settings
    crop = settings.get("crop", "auto")
    mirror_settings: dict[str, Any] = settings | {"crop": "none", "ignore_mask": None}
    frames = []
    with (
        Segmenter(inputs.teacher, **settings) as teacher,
        Segmenter(inputs.teacher, **mirror_settings) as mirror_teacher,
    ):
        labeler = ConsistencyLabeler(teacher, mirror_teacher, recipe.size)
        description = f"labeling with {inputs.teacher}"
        for frame, previous in track(pairs, description, console=Console(stderr=True)):
            frames.append(_make_frame(frame, recipe, crop, labeler.compute_labels(frame, previous)))
    if not any((frame.labels[..., LabelChannel.MASK] == 1).any() for frame in frames):
        raise RecordingError(
            f"{inputs.teacher} finds no instrument in {inputs.path}: record the instruments "
            "moving through the view, and check the scene settings"
        )
    return frames


def _write_contact_sheet(frames: list[Frame], inputs: AdaptationInputs, model_path: Path) -> None:
    with (
        Segmenter(inputs.initial_model, **inputs.scene_settings) as initial,
        Segmenter(model_path, **inputs.scene_settings) as adapted,
    ):
        sheet = draw_contact_sheet(frames, {"before": initial, "after": adapted})
    write_png(model_path / CONTACT_SHEET_FILE, sheet)
