"""Image encoders. Each returns a feature pyramid ordered from stride 32 to its finest stride."""

from functools import partial
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surg_seg_ros.core.array_types import Size
from surg_seg_ros.model.architecture import is_transformer
from surg_seg_ros.networks.layers import ConvBnRelu

PATCH_SIZE = 16
"""timm resamples DINOv2's 14-pixel patch embedding to it, so that tokens align with stride 16."""
TOKEN_BLOCKS = (-7, -4, -1)
"""The transformer blocks whose outputs are decoded."""
TOKEN_DROPOUT = 0.1


class ConvolutionalEncoder(nn.Module):
    """A timm convolutional backbone."""

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(name, pretrained=pretrained, features_only=True)
        self.backbone = backbone
        self.channels: list[int] = backbone.feature_info.channels()[::-1]

    def forward(self, image: Tensor) -> list[Tensor]:
        return list(reversed(self.backbone(image)))


class TransformerEncoder(nn.Module):
    """A vision transformer for strides 32 and 16, and a convolutional path for edges at 8 and 4."""

    def __init__(self, name: str, size: Size, *, pretrained: bool) -> None:
        super().__init__()
        backbone: Any = timm.create_model(
            name,
            pretrained=pretrained,
            img_size=size[::-1],
            patch_size=PATCH_SIZE,
            norm_layer=partial(Fp32LayerNorm, eps=1e-6),
        )
        self.backbone = backbone
        self.channels = [160, 160, 48, 32]
        self.token_projection = nn.Sequential(
            nn.Dropout2d(TOKEN_DROPOUT), ConvBnRelu(len(TOKEN_BLOCKS) * backbone.embed_dim, 160, 1)
        )
        self.stride_4 = nn.Sequential(ConvBnRelu(3, 16, stride=2), ConvBnRelu(16, 32, stride=2))
        self.stride_8 = nn.Sequential(ConvBnRelu(32, 48, stride=2), ConvBnRelu(48, 48))

    def compute_tokens(self, image: Tensor) -> Tensor:
        """Return the patch tokens of `TOKEN_BLOCKS`, concatenated as a map at stride 16."""
        token_maps = self.backbone.forward_intermediates(
            image, indices=list(TOKEN_BLOCKS), norm=True, intermediates_only=True
        )
        return torch.cat(token_maps, 1)

    def forward(self, image: Tensor, tokens: Tensor | None = None) -> list[Tensor]:
        """`tokens` is the result of `compute_tokens`, if the caller already has it."""
        if tokens is None:
            tokens = self.compute_tokens(image)
        stride_16 = self.token_projection(tokens)
        stride_4 = self.stride_4(image)
        return [F.avg_pool2d(stride_16, 2), stride_16, self.stride_8(stride_4), stride_4]


class Fp32LayerNorm(nn.LayerNorm):
    """Layer normalization in fp32, because the squares of outlier tokens overflow fp16."""

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.float(), self.bias.float()
        return F.layer_norm(x.float(), self.normalized_shape, weight, bias, self.eps).to(x.dtype)


Encoder = ConvolutionalEncoder | TransformerEncoder


def create_encoder(name: str, size: Size, *, pretrained: bool) -> Encoder:
    """Create the encoder for a timm model name and an input (width, height)."""
    if is_transformer(name):
        return TransformerEncoder(name, size, pretrained=pretrained)
    return ConvolutionalEncoder(name, pretrained=pretrained)
