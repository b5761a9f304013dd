"""The whole of `surg-seg train`: load the data, check for leakage, train, export and score."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue, TypeAdapter

from surg_seg_ros.errors import SettingError
from surg_seg_ros.evaluation.batch import evaluate_recordings
from surg_seg_ros.evaluation.summary import TaskScores, summarize_evaluation
from surg_seg_ros.model.directory import GRAPH_FILE, INT8_FILES, ModelDirectory
from surg_seg_ros.recordings.readers.endovis import split_fold
from surg_seg_ros.recordings.recording import Recording
from surg_seg_ros.recordings.writers.output import Output, get_model_path
from surg_seg_ros.recordings.writers.ownership import OutputKind
from surg_seg_ros.training.checkpoints import RunDirectories
from surg_seg_ros.training.data.frames import Dataset
from surg_seg_ros.training.data.sources import load_dataset, open_labeled_recordings
from surg_seg_ros.training.distributed import open_distributed_context
from surg_seg_ros.training.export import export_graph, save_weights
from surg_seg_ros.training.quantization import quantize_model
from surg_seg_ros.training.recipe import Recipe
from surg_seg_ros.training.trainer import fit_model

Scores = dict[str, TaskScores | None]


@dataclass(frozen=True)
class TrainingData:
    paths: list[Path]
    ground_truth: Path | None = None
    """Corrected labels for the one recording in `paths`."""
    fold: int | None = None
    """The EndoVis 2017 fold whose sequences are held out and scored."""
    validation_paths: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class TrainingReport:
    is_held_out: bool
    """Whether the scores are of held-out frames. Otherwise they are of the training frames."""
    initial_scores: Scores
    """Of the model that training started from. Empty without one."""
    final_scores: Scores


def train_model(
    recipe: Recipe, data: TrainingData, output: Path, *, force: bool = False, export: bool = True
) -> TrainingReport | None:
    """Write a model directory, resuming an interrupted run. Only the main process gets a report."""
    models = map(get_model_path, (recipe.start_from, recipe.teacher))
    inputs = [*data.paths, data.ground_truth, *data.validation_paths, *models]
    model_output = Output(output, OutputKind.MODEL, force=force, inputs=inputs)
    recordings, held_out = _open_recordings(recipe, data)
    dataset = load_dataset(data.paths, recordings, recipe)
    validation_recipe = recipe.model_copy(update={"teacher": None, "label_every": 1})
    validation = load_dataset(data.validation_paths, held_out, validation_recipe)
    directories = RunDirectories.beside(output)
    with open_distributed_context() as context:
        model = fit_model(recipe, dataset, validation, context, directories)
    if not context.is_main_process:
        return None

    scored = held_out or (recordings if recipe.start_from and not validation else [])
    initial_scores = _score_model(scored, recipe.start_from) if recipe.start_from else {}
    with model_output.write() as path:
        save_weights(model, path, describe_training(recipe, dataset))
        if export:
            _complete_directory(path, recipe, dataset)
        final_scores = _score_model(scored, path)
        if held_out:
            name = "validation" if data.fold is None else f"fold {data.fold}"
            dumped = TypeAdapter(Scores).dump_python(final_scores, mode="json")
            ModelDirectory.open(path).record_scores({name: dumped})
    directories.delete_checkpoints()
    return TrainingReport(bool(held_out), initial_scores, final_scores)


def export_model(path: Path, calibration_paths: list[Path]) -> None:
    """Add the graph to a directory that lacks it, and with calibration data the int8 graph."""
    manifest = ModelDirectory.open(path).manifest
    recipe = Recipe.model_validate(manifest.training.get("recipe"))
    recipe = recipe.model_copy(update={"architecture": manifest.architecture, "teacher": None})
    recordings = open_labeled_recordings(calibration_paths)
    _complete_directory(path, recipe, load_dataset(calibration_paths, recordings, recipe))


def describe_training(recipe: Recipe, dataset: Dataset) -> dict[str, JsonValue]:
    """Return the manifest's `training` record, which names every source of the weights."""
    record: dict[str, JsonValue] = {
        "frames": {
            name: sum(frame.is_labeled for frame in frames) for name, frames in dataset.items()
        },
        "recipe": recipe.model_dump(mode="json", by_alias=True),
    }
    if recipe.start_from:
        record["started_from"] = ModelDirectory.open(recipe.start_from).manifest.training
    if recipe.teacher:
        record["teacher"] = ModelDirectory.open(recipe.teacher).manifest.training
        record["model_labelled_frames"] = {
            name: sum(not frame.is_labeled for frame in frames) for name, frames in dataset.items()
        }
    return record


def _open_recordings(recipe: Recipe, data: TrainingData) -> tuple[list[Recording], list[Recording]]:
    """Return the recordings to train on, and those to hold out."""
    if data.validation_paths and data.fold is not None:
        raise SettingError("--fold and --validate both select what is scored: pass only one")
    recordings = open_labeled_recordings(data.paths, data.ground_truth)
    if data.fold is None:
        return recordings, open_labeled_recordings(data.validation_paths)
    recordings, held_out = split_fold(recordings, data.fold)
    for model in filter(None, (recipe.start_from, recipe.teacher)):
        trained_on = ModelDirectory.open(model).manifest.list_training_sequences()
        if leaked := sorted(trained_on & {recording.name for recording in held_out}):
            raise SettingError(
                f"model {model} was trained on {leaked[0]}, which fold {data.fold} holds out: use "
                "a model of the same fold, or remove --fold"
            )
    return recordings, held_out


def _complete_directory(path: Path, recipe: Recipe, dataset: Dataset) -> None:
    existing_files = ModelDirectory.open(path).manifest.sha256
    if GRAPH_FILE not in existing_files:
        export_graph(path)
    if INT8_FILES[0] not in existing_files:
        quantize_model(path, recipe, dataset)


def _score_model(recordings: list[Recording], model: str | Path) -> Scores:
    if not recordings:
        return {}
    # A path, so that `default` is the model that training started from on every device.
    evaluators = evaluate_recordings(recordings, ModelDirectory.open(model).path, "torch")
    return dict(summarize_evaluation(evaluators).scores)
