import cv2
import numpy as np
import torch

from surg_seg_ros.core.labels import CLASPER
from surg_seg_ros.training.augmentation.clips import Clips
from surg_seg_ros.training.augmentation.sutures import add_sutures
from surg_seg_ros.training.data.frames import LabelChannel


def test_suture_touches_the_jaws_and_leaves_instruments_and_labels_unchanged():
    labels = torch.zeros(9, 2, len(LabelChannel), 256, 320, dtype=torch.uint8)
    labels[..., 100:106, 200:206] = torch.tensor([1, CLASPER, 1, 1]).view(4, 1, 1)
    clips = Clips(torch.ones(9, 2, 2, 3, 256, 320), labels.clone())
    add_sutures(np.random.default_rng(0), clips, clips.select_rows(np.arange(8)))

    is_changed = (clips.images != 1).any(3).numpy()
    is_jaw = labels[0, 0, LabelChannel.MASK].numpy()
    is_beside_jaw = cv2.dilate(is_jaw, np.ones((3, 3), np.uint8)) > 0
    assert torch.equal(clips.labels, labels)
    assert not is_changed[..., is_jaw > 0].any()
    assert is_changed[:8, ..., is_beside_jaw].any(-1).all()
    assert is_changed[:8].mean() < 0.02
    assert not is_changed[8].any()
