import numpy as np
from support import compute_iou, generate_samples, write_bag

from surg_seg_ros import Segmenter
from surg_seg_ros.model.directory import INT8_FILES, WEIGHTS_FILE, ModelDirectory
from surg_seg_ros.recordings.image_io import read_image, write_png


def write_images(directory, images):
    directory.mkdir(parents=True)
    for index, image in enumerate(images):
        write_png(directory / f"{index:06}.png", image)
    return directory


def test_adapted_model_runs_and_credits_its_labels(cli, scene, tmp_path):
    bag = write_bag(tmp_path / "rig.mcap", generate_samples(scene, 2, truth=False))
    empty = write_images(tmp_path / "empty", [np.tile(scene.image(0)[:32, 128:192], (8, 5, 1))])
    write_images(tmp_path / "labels" / "mask", [scene.view(0).mask])
    model = tmp_path / "model"
    arguments = ["--empty", empty, "--truth", tmp_path / "labels", "--max-instruments", 2]
    cli("adapt", bag, *arguments, "--steps", 2, "-o", model)

    training = ModelDirectory.open(model).manifest.training
    assert training["frames"] == {"rig/corrected": 1, "rig/empty": 1, "rig": 0}
    assert training["model_labelled_frames"] == {"rig": 2}
    assert read_image(model / "contact_sheet.png").shape[1] == 2 * 400
    assert not (tmp_path / "model.checkpoints").exists()
    with Segmenter(model) as adapted:
        result = adapted(scene.image(1))
    checksums = ModelDirectory.open(model).manifest.sha256
    assert checksums[WEIGHTS_FILE] != ModelDirectory.open("compact").manifest.sha256[WEIGHTS_FILE]
    assert checksums.keys() >= set(INT8_FILES)
    assert compute_iou(result.mask, scene.view(1).mask) > 0.85


def test_blank_recording_is_refused(cli, tmp_path):
    images = write_images(tmp_path / "dark", [np.zeros((64, 64, 3), np.uint8)])
    assert "is blank" in cli("adapt", images, "-o", tmp_path / "model", fails=True).error
