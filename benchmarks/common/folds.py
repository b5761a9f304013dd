"""Runs a measurement on the cross-validation models that `make fold` trains."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from benchmarks.common.reporting import describe_machine, get_results_path, save_results
from surg_seg_ros.recordings.readers.endovis import FOLDS


def update_fold_results(
    results_name: str, runs_directory: Path, measure_model: Callable[[list[Path]], dict[str, Any]]
) -> None:
    """Call `measure_model` with the fold directories of each model, and save what it returns.

    The results of `compact` are at the top level, and those of `large` under the key `large`. A
    model without its four folds keeps its earlier results.
    """
    compact_paths = _find_fold_models(runs_directory, "fold")
    large_paths = _find_fold_models(runs_directory, "large_fold")
    if not (compact_paths or large_paths):
        raise typer.BadParameter(
            f"{runs_directory} has neither model's four folds: train with `make fold`"
        )
    results_path = get_results_path(results_name)
    results = json.loads(results_path.read_text()) if results_path.exists() else {}
    if compact_paths:
        results |= {"machine": describe_machine(), **measure_model(compact_paths)}
    if large_paths:
        results["large"] = {"machine": describe_machine(), **measure_model(large_paths)}
    save_results(results_name, results)


def _find_fold_models(runs_directory: Path, prefix: str) -> list[Path]:
    """Return the model directory of each fold, or none if any is missing."""
    paths = [runs_directory / f"{prefix}{fold}" for fold in range(len(FOLDS))]
    if missing_paths := [str(path) for path in paths if not path.is_dir()]:
        typer.echo(f"skipping {prefix}*, which lacks {', '.join(missing_paths)}", err=True)
        return []
    return paths
