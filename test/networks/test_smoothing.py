import cv2
import numpy as np
import pytest
import torch
from pydantic import ValidationError

from surg_seg_ros.model.architecture import Architecture
from surg_seg_ros.model.directory import ModelDirectory
from surg_seg_ros.model.logits import EMBEDDING_CHANNELS, MASK_CHANNEL
from surg_seg_ros.networks.segmentation_model import SegmentationModel, load_model
from surg_seg_ros.networks.smoothing import SMOOTHED_CHANNEL_COUNT, WarpedLogits, smooth_logits


@pytest.fixture(scope="module")
def model():
    return load_model(ModelDirectory.open("compact")).requires_grad_(False)


@pytest.fixture(scope="module")
def unsmoothed_model(model):
    settings = model.architecture.model_dump()
    settings["mf_tapnet"]["smoothing"] = 0
    unsmoothed = SegmentationModel(Architecture.model_validate(settings))
    unsmoothed.load_state_dict(model.state_dict())
    return unsmoothed.eval().requires_grad_(False)


def predict_sequence(model, images):
    """Return (frames, channels, h, w)."""
    state = model.create_initial_state()
    sequence = []
    for image in images:
        resized = cv2.resize(image, model.architecture.size, interpolation=cv2.INTER_AREA)
        batch = torch.from_numpy(resized)[None]
        logits, state = model(batch, batch, state)
        sequence.append(logits)
    return torch.cat(sequence)


@pytest.mark.parametrize(("change", "expected"), [(0.1, 0.05), (-0.1, -0.05), (8, 0)])
def test_only_small_changes_are_averaged(change, expected):
    logits = torch.zeros(1, EMBEDDING_CHANNELS.stop, 1, 1)
    previous = torch.full((1, SMOOTHED_CHANNEL_COUNT, 1, 1), change)
    smoothed = smooth_logits(logits, WarpedLogits(previous, torch.ones(1, 1, 1, 1)), 0.5)
    assert np.allclose(smoothed[:, :SMOOTHED_CHANNEL_COUNT], expected, atol=1e-3)
    assert not smoothed[:, EMBEDDING_CHANNELS].any()


def test_first_frame_is_unchanged(model, unsmoothed_model, scene):
    images = [scene.image(0)]
    assert torch.equal(predict_sequence(model, images), predict_sequence(unsmoothed_model, images))


def test_sensor_noise_changes_the_logits_less(model, unsmoothed_model, scene):
    image = cv2.resize(scene.image(0), model.architecture.size, interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(0).normal(0, 3, (8, *image.shape))
    images = (image + noise).clip(0, 255).astype(np.uint8)

    def compute_mean_change(model):
        return predict_sequence(model, images)[2:, MASK_CHANNEL].diff(dim=0).abs().mean()

    assert compute_mean_change(model) < 0.6 * compute_mean_change(unsmoothed_model)


@pytest.mark.parametrize("frame_rate", [2, 25])
def test_moving_instruments_leave_no_trail(model, unsmoothed_model, scene, frame_rate):
    images = [scene.image(1 + index / frame_rate) for index in range(5)]
    smoothed, unsmoothed = (
        predict_sequence(variant, images)[-1, MASK_CHANNEL] > 0
        for variant in (model, unsmoothed_model)
    )
    assert (smoothed & unsmoothed).sum() / (smoothed | unsmoothed).sum() > 0.97


def test_smoothing_without_the_part_prior_is_refused(model):
    settings = model.architecture.model_dump()
    settings["mf_tapnet"]["part_prior"] = False
    with pytest.raises(ValidationError, match="needs part_prior"):
        Architecture.model_validate(settings)
