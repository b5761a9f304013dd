import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import RECIPES, generate_samples, load_short_recipe, write_bag

from surg_seg_ros import Segmenter
from surg_seg_ros.errors import ModelError
from surg_seg_ros.model.directory import INT8_LOSS_KEY, ModelDirectory
from surg_seg_ros.recordings.image_io import write_png

BIN = Path(sys.executable).parent


@pytest.fixture
def dataset(tmp_path, scene):
    for number in (1, 2, 3):
        directory = tmp_path / "data" / f"instrument_dataset_{number}"
        directory.mkdir(parents=True)
        for index in range(2):
            view = scene.view(number + index / 2)
            images = {
                "images": view.image,
                "binary_masks": view.mask,
                "parts_masks": 85 * view.parts,
                "instruments_masks": 32 * view.types,
            }
            for name, image in images.items():
                write_png(directory / name / f"frame{index:03}.png", image)
    return tmp_path / "data"


def write_recipe(recipe, directory):
    (directory / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return directory / "recipe.yaml"


def test_two_processes_train_a_fold_without_openvino_and_export_follows(
    cli, dataset, scene, tmp_path
):
    recipe = write_recipe(load_short_recipe("compact", steps=3, batch=4), tmp_path)
    model = tmp_path / "model"
    launcher = tmp_path / "without_openvino.py"
    launcher.write_text(
        "import sys\nsys.modules.update(openvino=None, nncf=None)\n"
        "from surg_seg_ros.cli.main import main\nmain()\n"
    )
    arguments = ["train", recipe, "--data", dataset, "--fold", "0", "--no-export", "-o", model]
    stdout = subprocess.check_output(
        [BIN / "torchrun", "--nproc-per-node=2", launcher, *arguments],
        text=True,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert stdout.count("held-out binary") == 1
    with pytest.raises(ModelError, match="surg-seg export"):
        Segmenter(model, backend="openvino")

    cli("export", model)
    manifest = ModelDirectory.open(model).manifest
    assert manifest.training["frames"] == {"instrument_dataset_2": 2}
    assert "ternausnet_iou" in manifest.scores["fold 0"]["binary"]
    with Segmenter(model, backend="openvino") as segmenter:
        assert segmenter(scene.image(0)).mask.shape == (256, 320)


def test_fine_tuning_on_masks_alone_keeps_parts_and_types(cli, scene, tmp_path):
    bag = write_bag(tmp_path / "a.mcap", generate_samples(scene, 4, truth=False))
    draft = tmp_path / "draft"
    cli("run", bag, "--draft", 3, "-o", draft)
    for task in ("parts", "types"):
        shutil.rmtree(draft / task)
    for index in (0, 3):
        write_png(draft / "mask" / f"{index:06}.png", scene.view(index / 10).mask)
    settings = load_short_recipe("fine_tune", steps=6, batch=4) | {"int8_frames": 16}
    model = tmp_path / "model"
    arguments = ["--data", bag, "--truth", draft, "-o", model]
    stdout = cli("train", write_recipe(settings, tmp_path), *arguments).out
    assert re.search(r"binary ternausnet_iou: [\d.]+ before, [\d.]+ after", stdout)
    assert ModelDirectory.open(model).verify_file("int8.bin")
    assert abs(ModelDirectory.open(model).manifest.scores[INT8_LOSS_KEY]) < 5
    with (
        Segmenter(backend="openvino") as initial,
        Segmenter(model, backend="openvino") as fine_tuned,
    ):
        before = initial(scene.image(1))
        after = fine_tuned(scene.image(1))
    assert not np.array_equal(before.logits, after.logits)
    intersection = (before.mask & after.mask) > 0
    assert (before.parts == after.parts)[intersection].mean() > 0.9
    assert (before.types == after.types)[intersection].mean() > 0.9


def test_training_frames_are_not_scored_when_a_labs_set_validates(cli, dataset, scene, tmp_path):
    for name, image in {"left": scene.image(0), "instances": scene.view(0).instances}.items():
        (tmp_path / "bench" / name).mkdir(parents=True)
        write_png(tmp_path / "bench" / name / "a.png", image)
    recipe = write_recipe(load_short_recipe("fine_tune", steps=1, batch=1), tmp_path)
    arguments = ["--data", dataset, "--validate", tmp_path / "bench", "-o", tmp_path / "model"]
    assert "training frames" not in cli("train", recipe, *arguments, "--no-export").out


def test_teacher_labels_an_unlabeled_recording_and_is_credited(cli, scene, tmp_path):
    bag = write_bag(tmp_path / "bench.mcap", generate_samples(scene, 6, truth=False))
    settings = load_short_recipe("compact", steps=1, batch=1) | {"unlabeled_every": 4}
    arguments = [write_recipe(settings, tmp_path), "--data", bag, "-o", tmp_path / "model"]
    assert "set a `teacher`" in cli("train", *arguments, fails=True).error
    cli("train", *arguments, "--teacher", "default", "--no-export")
    manifest = ModelDirectory.open(tmp_path / "model").manifest
    assert manifest.training["model_labelled_frames"] == {"bench": 4}
    assert {"bench", "instrument_dataset_1"} <= manifest.list_training_sequences()


def test_fold_requires_its_sequences(cli, dataset, tmp_path):
    arguments = ["--data", dataset, "--fold", 1, "-o", tmp_path / "model"]
    assert "(2, 5)" in cli("train", RECIPES / "compact.yaml", *arguments, fails=True).error


@pytest.mark.parametrize("flag", ["--start-from", "--teacher"])
def test_fold_refuses_a_model_that_trained_on_its_sequences(cli, dataset, tmp_path, flag):
    arguments = ["--data", dataset, "--fold", 0, flag, "default", "-o", tmp_path / "model"]
    error = cli("train", RECIPES / "compact.yaml", *arguments, fails=True).error
    assert "was trained on instrument_dataset_1" in error
