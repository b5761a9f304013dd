import json
from dataclasses import replace

import numpy as np
import pytest
from bag_support import LEFT_TOPIC, START_NS, make_stamped_header, write_mcap
from camera_encodings import encoded
from PIL import Image
from support import compute_iou, generate_samples, write_bag

from surg_seg_ros.messages.topics import IMAGE_TYPE
from surg_seg_ros.recordings.bags.typestore import make_message
from surg_seg_ros.recordings.image_io import read_grayscale, read_image
from surg_seg_ros.recordings.synthetic import SyntheticScene


def test_frame_after_a_scene_cut_is_segmented_as_a_first_frame(cli, segmenter, scene, tmp_path):
    samples = list(generate_samples(scene, 3, truth=False))
    unrelated_image = SyntheticScene(3, scene.size).image(2)[..., [1, 0, 2]]
    frame = replace(samples[2].frame, left=unrelated_image, right=unrelated_image)
    bag = write_bag(tmp_path / "clip.mcap", [*samples[:2], replace(samples[2], frame=frame)])
    arguments = ["--outputs", "alpha,instances"]
    cli("run", bag, "-o", tmp_path / "out", *arguments)
    expected = segmenter(unrelated_image, unrelated_image)
    assert expected.instances.any()
    for name in ("alpha", "instances"):
        saved_image = read_grayscale(tmp_path / "out" / name / "000002.png")
        assert np.array_equal(saved_image, getattr(expected, name))


@pytest.mark.parametrize("is_swapped", [False, True])
def test_swapped_eyes_give_a_warning_and_null_depths(cli, tmp_path, is_swapped):
    (sample,) = generate_samples(SyntheticScene(7, (640, 512)), 1, truth=False, calibrated=True)
    frame = sample.frame
    if is_swapped:
        frame = replace(frame, left=frame.right, right=frame.left)
    bag = write_bag(tmp_path / "clip.mcap", [replace(sample, frame=frame)])
    stderr = cli("run", bag, "-o", tmp_path / "out", "--outputs", "keypoints").err
    rows = json.loads((tmp_path / "out/keypoints.jsonl").read_text())["keypoints"]
    assert rows
    assert ("eyes are swapped" in " ".join(stderr.split())) == is_swapped
    assert all(row["z"] is None for row in rows) == is_swapped


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_tiff_gives_the_mask_of_its_pixels(cli, segmenter, scene, tmp_path, compression):
    (tmp_path / "images").mkdir()
    Image.fromarray(scene.image(0)).save(tmp_path / "images/frame.tiff", compression=compression)
    cli("run", tmp_path / "images", "-o", tmp_path / "out")
    expected_mask = segmenter(scene.image(0)).mask
    assert expected_mask.any()
    assert np.array_equal(read_grayscale(tmp_path / "out/mask/000000.png"), expected_mask)


@pytest.mark.parametrize("encoding", ["bayer_rggb8", "bayer_gbrg16"])
def test_bayer_bag_is_demosaiced_and_segmented(cli, scene, tmp_path, encoding):
    view = scene.view(0)
    fields = encoded(view.image, encoding)
    fields["data"] = np.frombuffer(fields["data"], np.uint8)
    message = make_message(IMAGE_TYPE, header=make_stamped_header(START_NS), **fields)
    write_mcap(tmp_path / "clip.mcap", [(LEFT_TOPIC, START_NS, message)])
    cli("run", tmp_path / "clip.mcap", "--draft", 1, "-o", tmp_path / "out")
    image = read_image(tmp_path / "out/left/000000.png")
    assert np.abs(image.astype(int) - view.image).mean() < 5
    assert compute_iou(read_grayscale(tmp_path / "out/mask/000000.png"), view.mask) > 0.85
