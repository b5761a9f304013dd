"""Splits a transformer encoder after its frozen blocks, whose output can then be cached."""

from itertools import takewhile

import torch
from torch import Tensor, nn

from surg_seg_ros.networks.encoders import TOKEN_BLOCKS, Encoder, TransformerEncoder


def count_frozen_blocks(encoder: Encoder) -> int:
    """Return the number of leading transformer blocks whose output training cannot change."""
    if not isinstance(encoder, TransformerEncoder):
        return 0
    backbone = encoder.backbone
    if not _is_frozen(backbone.patch_embed) or not _is_frozen(backbone, recurse=False):
        return 0
    return len(list(takewhile(_is_frozen, backbone.blocks)))


def run_frozen_blocks(encoder: Encoder, image: Tensor) -> Tensor:
    """Return (batch, block, token, channel): the outputs that `run_trainable_blocks` needs."""
    outputs = encoder.backbone.forward_intermediates(
        image,
        indices=_list_cached_blocks(encoder),
        output_fmt="NLC",
        return_prefix_tokens=True,
        stop_early=True,
        intermediates_only=True,
    )
    return torch.stack([torch.cat([prefix, patches], 1) for patches, prefix in outputs], 1)


def run_trainable_blocks(encoder: Encoder, frozen_outputs: Tensor) -> Tensor:
    """Continue from `run_frozen_blocks` to the result of `TransformerEncoder.compute_tokens`."""
    backbone = encoder.backbone
    outputs = dict(zip(_list_cached_blocks(encoder), frozen_outputs.unbind(1), strict=True))
    for index in range(max(outputs) + 1, len(backbone.blocks)):
        outputs[index] = backbone.blocks[index](outputs[index - 1])
    patches = [
        backbone.norm(outputs[index][:, backbone.num_prefix_tokens :])
        for index in _list_decoded_blocks(encoder)
    ]
    return torch.cat(patches, 2).unflatten(1, backbone.patch_embed.grid_size).movedim(3, 1)


def _list_decoded_blocks(encoder: Encoder) -> list[int]:
    return [index % len(encoder.backbone.blocks) for index in TOKEN_BLOCKS]


def _list_cached_blocks(encoder: Encoder) -> list[int]:
    last_frozen = count_frozen_blocks(encoder) - 1
    return [*(index for index in _list_decoded_blocks(encoder) if index < last_frozen), last_frozen]


def _is_frozen(module: nn.Module, *, recurse: bool = True) -> bool:
    return not any(parameter.requires_grad for parameter in module.parameters(recurse))
