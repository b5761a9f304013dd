"""The `eval` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from rich.table import Table
from typer import Option

from surg_seg_ros.cli import options
from surg_seg_ros.cli.option_groups import expand_option_groups, make_scene_settings
from surg_seg_ros.cli.progress import open_progress_reporter
from surg_seg_ros.engines.factory import resolve_backend
from surg_seg_ros.errors import SettingError
from surg_seg_ros.evaluation.batch import evaluate_recordings
from surg_seg_ros.evaluation.evaluator import Evaluator
from surg_seg_ros.evaluation.live import evaluate_node
from surg_seg_ros.evaluation.report import render_report
from surg_seg_ros.evaluation.summary import SCORE_NAMES, EvaluationSummary, summarize_evaluation
from surg_seg_ros.messages.topics import NODE_NAME
from surg_seg_ros.model.directory import DEFAULT_MODEL, ModelDirectory
from surg_seg_ros.recordings.factory import open_recordings
from surg_seg_ros.recordings.recording import ReadOptions, Recording
from surg_seg_ros.recordings.writers.output import (
    Output,
    OutputConflictError,
    collect_conflicts,
    get_model_path,
)
from surg_seg_ros.recordings.writers.ownership import OutputKind

DEFAULT_SEGMENTER_SETTINGS = {"networks": "both", "backend": "auto", **make_scene_settings()}


@expand_option_groups
def evaluate_inputs(
    inputs: options.Inputs,
    ground_truth: Annotated[
        Path | None, Option("--truth", help="A corrected draft, or a COCO, VOC or labelme export.")
    ] = None,
    json_path: Annotated[
        Path | None, Option("--json", help="Write all metrics to this JSON file.")
    ] = None,
    report_path: Annotated[
        Path | None, Option("--report", help="Write a report to this HTML file.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Publish to a running node and evaluate its outputs.")
    ] = False,
    node: Annotated[str, Option(help="The name of the node, for --live.")] = f"/{NODE_NAME}",
    speed: options.Speed = 1.0,
    *,
    read_options: ReadOptions,
    rectified: options.Rectified = None,
    models: Annotated[
        list[str] | None,
        Option("--model", help="A shipped model or a directory. Repeat it to compare models."),
    ] = None,
    networks: options.NetworksOption = "both",
    backend: options.BackendOption = "auto",
    scene_settings: dict[str, Any],
    force: options.Force = False,
) -> None:
    """Evaluate recordings against ground truth. Without it, report tracks and flicker."""
    models = models if models else [DEFAULT_MODEL]
    sources = [*inputs, read_options.right, ground_truth, scene_settings["ignore_mask"]]
    sources += map(get_model_path, models)
    outputs = [
        Output(path, kind, force=force, inputs=sources)
        for path, kind in ((json_path, OutputKind.SCORES), (report_path, OutputKind.REPORT))
        if path
    ]
    settings: dict[str, Any] = {"networks": networks, "backend": backend, **scene_settings}
    changed_settings = {
        name: str(value)
        for name, value in settings.items()
        if value != DEFAULT_SEGMENTER_SETTINGS[name]
    }
    read_options = replace(read_options, ground_truth=ground_truth, rectified=rectified)
    recordings = open_recordings(inputs, read_options)
    keep_images = report_path is not None

    if live:
        if len(recordings) > 1:
            raise SettingError(f"--live takes one recording, but the inputs have {len(recordings)}")
        if models != [DEFAULT_MODEL]:
            changed_settings["model"] = ", ".join(models)
        if changed_settings:
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in changed_settings)
            raise SettingError(f"--live uses the node's own settings: remove {flags}")
        evaluator, sent_count = _evaluate_live(recordings[0], node, speed, keep_images)
        summary = summarize_evaluation([evaluator], setup={"node": node}, sent_count=sent_count)
        _print_summary(summary)
        _write_outputs(outputs, [([evaluator], summary)])
        return

    # A mistyped second model must not cost the evaluation of the first.
    directories = [ModelDirectory.open(model) for model in models]
    evaluations = []
    for model, directory in zip(models, directories, strict=True):
        with open_progress_reporter() as progress:
            evaluators = evaluate_recordings(
                recordings,
                model,
                label_source=ground_truth.resolve().name if ground_truth else "",
                keep_images=keep_images,
                progress=progress,
                **settings,
            )
        setup = {
            "model": model,
            "networks": networks,
            "backend": resolve_backend(backend, directory),
        }
        summary = summarize_evaluation(evaluators, setup=changed_settings | setup)
        evaluations.append((evaluators, summary))
        if len(models) > 1:
            print(f"model {model}")
        _print_summary(summary)
    _write_outputs(outputs, evaluations)


def _write_outputs(
    outputs: list[Output], evaluations: list[tuple[list[Evaluator], EvaluationSummary]]
) -> None:
    first_summary, *other_summaries = (summary for _, summary in evaluations)
    summary = first_summary.model_copy(update={"other_models": other_summaries})
    with collect_conflicts() as conflicts:
        for output in outputs:
            is_report = output.kind is OutputKind.REPORT
            try:
                output.write_text(render_report(*evaluations) if is_report else summary.to_json())
            except OutputConflictError as conflict:
                conflicts.append(conflict)


def _evaluate_live(
    recording: Recording, node_name: str, speed: float, keep_images: bool
) -> tuple[Evaluator, int]:
    from surg_seg_ros.ros.playback.live import play_into_node

    with open_progress_reporter() as progress:
        return evaluate_node(
            recording,
            node_name,
            lambda frames: play_into_node(node_name, frames, speed),
            keep_images=keep_images,
            progress=progress,
        )


def _print_summary(summary: EvaluationSummary) -> None:
    table = Table("percent", *summary.scores, box=None)
    task_scores = summary.scores.values()
    if any(task_scores):
        for name in SCORE_NAMES:
            values = [None if scores is None else getattr(scores, name) for scores in task_scores]
            table.add_row(name, *map(_format_percent, values))
    else:
        table.add_row("scores (no ground truth)", *(_format_percent(None) for _ in task_scores))
    table.add_row("flicker", *map(_format_percent, summary.flicker.values()))
    table.add_row("labelled frames", *map(str, summary.labelled_frames.values()))
    latencies = [f"{percentile} {ms:.1f} ms" for percentile, ms in summary.latency_ms.items()]

    print(f"{summary.frames} frames at {', '.join(summary.resolutions)}")
    Console().print(table)
    for caveat in summary.caveats:
        print(f"caveat: {caveat}")
    if tracks := summary.tracks:
        print(
            f"tracks: {tracks.count} ({tracks.short} short, at most {tracks.max_simultaneous} at "
            f"once), id switches: {tracks.id_switches}, type changes: {tracks.type_changes}"
        )
        if tracks.tip_jitter_px is not None:
            print(f"tip jitter: {tracks.tip_jitter_px:.1f} px")
    print(f"latency: {', '.join(latencies)}")
    if summary.delivered is not None:
        print(f"delivered: {summary.delivered:.1f}% of {summary.sent} frames")


def _format_percent(value: float | None) -> str:
    return "unavailable" if value is None else f"{value:.1f}"
