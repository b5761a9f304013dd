import pytest
import torch

from surg_seg_ros.networks.encoders import create_encoder
from surg_seg_ros.training.frozen_blocks import (
    count_frozen_blocks,
    run_frozen_blocks,
    run_trainable_blocks,
)


def make_encoder(frozen_block_count):
    encoder = create_encoder("vit_small_patch14_dinov2.lvd142m", (96, 64), pretrained=False)
    encoder.requires_grad_(False)
    encoder.backbone.blocks[frozen_block_count:].requires_grad_(True)
    # The default layer scale of 1e-5 would hide a skipped block.
    for name, parameter in encoder.named_parameters():
        if name.endswith("gamma"):
            parameter.data.fill_(1)
    return encoder


@pytest.mark.parametrize("frozen_block_count", [1, 6, 9, 10, 12])
def test_split_encoder_equals_the_whole_encoder(frozen_block_count):
    encoder = make_encoder(frozen_block_count)
    image = torch.randn(2, 3, 64, 96)
    assert count_frozen_blocks(encoder) == frozen_block_count
    cached = run_frozen_blocks(encoder, image)
    assert not cached.requires_grad
    torch.testing.assert_close(run_trainable_blocks(encoder, cached), encoder.compute_tokens(image))


@pytest.mark.parametrize("name", ["pos_embed", "patch_embed.proj.bias", "blocks.0.norm1.weight"])
def test_no_block_is_frozen_after_a_trainable_parameter(name):
    encoder = make_encoder(12)
    encoder.backbone.get_parameter(name).requires_grad_(True)
    assert count_frozen_blocks(encoder) == 0
