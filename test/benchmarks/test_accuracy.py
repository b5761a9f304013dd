import json
import shutil
from functools import partial
from types import SimpleNamespace

import pytest
import typer
import yaml
from support import load_short_recipe

from surg_seg_ros.model.directory import SHIPPED_MODELS, ModelDirectory
from surg_seg_ros.recordings.readers.endovis import FOLDS
from surg_seg_ros.recordings.synthetic import SyntheticScene

MIN_MASK_IOU = 70
"""In percent. `compact` is far above this on the synthetic scene, and a wrong label far below."""
NETWORKS = {"both", "stereoscennet", "mf_tapnet"}


def link_folds(runs_directory, prefix, model_path):
    runs_directory.mkdir(exist_ok=True)
    for fold in range(4):
        (runs_directory / f"{prefix}{fold}").symlink_to(model_path)
    return runs_directory


def test_ablations_score_the_flow_prior_cuts_right_eye_and_edges(
    run_benchmark, data_directory, tmp_path
):
    runs = link_folds(tmp_path / "runs", "fold", SHIPPED_MODELS["compact"])
    results = run_benchmark("accuracy.ablations", data_directory, "--runs", runs)
    assert set(results["warped_truth_iou"]) == {"ours", "dis", "unwarped"}
    assert min(results["warped_truth_iou"].values()) > MIN_MASK_IOU
    assert set(results["prior_mask_iou"]) == {"with_prior", "without_prior"}
    assert min(results["prior_mask_iou"].values()) > MIN_MASK_IOU
    assert min(results["right_eye_mask_iou"].values()) > MIN_MASK_IOU
    assert results["after_a_cut"]["cuts"] == 1
    assert 0 <= results["edge_error_pixels"]["median"] <= results["edge_error_pixels"]["p90"] < 20


def test_endovis2017_measures_either_model_and_keeps_the_other(
    run_benchmark, data_directory, results_directory, tiny_model, tmp_path, monkeypatch
):
    results_directory.mkdir()
    (results_directory / "endovis2017.json").write_text(json.dumps({"large": "earlier results"}))
    runs = link_folds(tmp_path / "runs", "fold", SHIPPED_MODELS["compact"])
    # Each fold starts five engines, so only the tiny model runs all four.
    with monkeypatch.context() as patch:
        patch.setattr("benchmarks.common.folds.FOLDS", FOLDS[:1])
        patch.setattr("benchmarks.accuracy.endovis2017.TUNING_FOLDS", ())
        compact = run_benchmark("accuracy.endovis2017", data_directory, "--runs", runs)
    assert compact.pop("large") == "earlier results"
    assert set(compact) == {"machine", *NETWORKS}
    assert compact["both"]["frames"] == 4
    for name in ("scores", "scores_in_int8", "scores_without_tracking"):
        assert compact["both"][name]["binary"]["ternausnet_iou"] > MIN_MASK_IOU

    shutil.rmtree(runs)
    link_folds(runs, "large_fold", tiny_model)
    options = "--runs", runs, "--no-single-networks"
    results = run_benchmark("accuracy.endovis2017", data_directory, *options)
    large = results.pop("large")
    assert results == compact
    assert set(large) == {"machine", "both"}
    assert set(large["both"]) >= set(compact["both"]) - {"scores_in_int8"}
    assert large["both"]["frames"] == 17
    assert len(large["both"]["folds"]) == 4
    assert "scores_in_int8" not in large["both"]


def test_endovis2017_refuses_incomplete_folds(run_benchmark, data_directory, tmp_path):
    (tmp_path / "fold0").mkdir()
    with pytest.raises(typer.BadParameter, match="make fold"):
        run_benchmark("accuracy.endovis2017", data_directory, "--runs", tmp_path)


def test_half_labels_trains_both_variants(run_benchmark, data_directory, tiny_model, tmp_path):
    architecture = ModelDirectory.open(tiny_model).manifest.architecture
    recipe = load_short_recipe("compact", steps=0) | {"frozen": []}
    recipe["architecture"] = architecture.model_dump(mode="json")
    recipe_path = tmp_path / "tiny.yaml"
    recipe_path.write_text(yaml.safe_dump(recipe))
    runs = tmp_path / "runs"
    options = ["--runs", runs, "--recipe", recipe_path, "--steps", 1, "--fold", 0]
    results = run_benchmark("accuracy.half_labels", data_directory, *options)
    for variant in ("supervised", "semi_supervised"):
        assert set(results[variant]["pooled"]) == {"binary", "parts", "types"}
        assert results[variant]["folds"] == {"0": results[variant]["pooled"]}
        training = ModelDirectory.open(runs / f"tiny_1_{variant}0").manifest.training
        assert training["recipe"]["semi_supervised"] == (variant == "semi_supervised")
        assert training["frames"]["instrument_dataset_2"] == 1


def test_model_card_scores_stills_and_videos(run_benchmark, data_directory):
    results = run_benchmark("accuracy.model_card", data_directory, "compact")["compact"]
    ious = {name: value for name, value in results.items() if "mask_iou" in name}
    assert results["open_h_frames"] == 1
    assert {"open_h_mask_iou, int8", "endovis2015_Dataset2_mask_iou"} < set(ious)
    assert min(ious.values()) > MIN_MASK_IOU


def test_prior_scores_clips_with_and_without_state(run_benchmark, data_directory):
    results = run_benchmark("accuracy.prior", data_directory, "compact", "--frames", 3)["compact"]
    for metrics in (results["with_prior"], results["without_prior"]):
        assert metrics["clean_mask_iou"] > max(MIN_MASK_IOU, metrics["degraded_mask_iou"])
        assert 0 <= metrics["flickering_pixels_percent"] < 1
    assert results["with_prior"] != results["without_prior"]


def test_adaptation_scores_the_model_before_and_after(
    run_benchmark, data_directory, tiny_model, cli, monkeypatch
):
    # Training and export take half a minute and have their own test. The flags are still parsed.
    def copy_initial_model(inputs, output, **_):
        assert inputs.read_options.max_frame_count == 3
        shutil.copytree(inputs.initial_model, output)

    in_process = SimpleNamespace(run=lambda command, **_: cli(*command[command.index("adapt") :]))
    monkeypatch.setattr("benchmarks.accuracy.adaptation.subprocess", in_process)
    monkeypatch.setattr("surg_seg_ros.training.adaptation.workflow.adapt_model", copy_initial_model)
    options = ["--model", tiny_model, "--teacher", "compact"]
    results = run_benchmark("accuracy.adaptation", data_directory, *options)
    assert results["after"] == results["before"]
    assert results["before"]["mask"] < MIN_MASK_IOU < results["teacher"]["mask"]
    assert set(results["after"]["endovis2017"]) == {"binary", "parts", "types"}


def test_tracking_follows_both_instruments(run_benchmark, data_directory, monkeypatch):
    create_scene = partial(SyntheticScene, size=(320, 256))
    monkeypatch.setattr("benchmarks.accuracy.tracking.SyntheticScene", create_scene)
    monkeypatch.setattr("benchmarks.accuracy.tracking.SEEDS", (1,))
    monkeypatch.setattr("benchmarks.accuracy.tracking.FRAME_RATE", 1)
    results = run_benchmark("accuracy.tracking", data_directory)
    synthetic = results["synthetic"]
    assert synthetic["frames"] == SyntheticScene.period
    assert min(synthetic["left_mask_iou"], synthetic["right_mask_iou"]) > MIN_MASK_IOU
    assert synthetic["median_tip_error_percent_of_width"] < 5
    assert len({track["id"] for track in results["endovis2015_clip_1"]}) == 2


def test_real_tracking_counts_tracks_and_annotated_jaws(run_benchmark, data_directory):
    results = run_benchmark("accuracy.real_tracking", data_directory)
    assert results["Suturing_B002"]["frames"] == 6
    assert results["Suturing_B002"]["track_ids"] == 2
    assert results["jaws"]["annotated"] >= 2
    assert results["jaws"]["with_a_tip_percent"] > 0
