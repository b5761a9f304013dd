"""The recurrent model: input normalization, both networks, the temporal prior and the head."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from surg_seg_ros.model.architecture import SHARED_ENCODER, Architecture, Networks
from surg_seg_ros.model.directory import WEIGHTS_FILE, ModelDirectory
from surg_seg_ros.model.logits import (
    FOREGROUND_CHANNEL,
    MASK_CHANNEL,
    PART_CHANNELS,
    PROBE_CHANNEL,
)
from surg_seg_ros.networks.encoders import Encoder, create_encoder
from surg_seg_ros.networks.flow import FLOW_FEATURE_CHANNELS
from surg_seg_ros.networks.instrument_head import InstrumentHead
from surg_seg_ros.networks.smoothing import SMOOTHED_CHANNEL_COUNT, smooth_logits
from surg_seg_ros.networks.stereoscennet import StereoScenNet
from surg_seg_ros.networks.tapnet import TAPNet, convert_to_binary_logits
from surg_seg_ros.networks.time_turner import PART_STATE_CHANNELS, TemporalPrior, TimeTurner

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class RecurrentState(NamedTuple):
    """What one frame passes to the next, in fp32. It is all zeros before the first frame."""

    features: Tensor
    """The flow network's features."""
    foreground: Tensor
    """The foreground probability, or with `part_prior` all of `PART_STATE_CHANNELS`. With
    `smoothing`, the smoothed logits follow."""


class DecodedFeatures(NamedTuple):
    """One frame's intermediate tensors, from which any choice of `networks` gets its logits."""

    pyramid: list[Tensor]
    """The left image's encoder features."""
    decoder_outputs: dict[Networks, Tensor]
    """The last feature map of each network that ran."""
    prior: TemporalPrior | None


class SegmentationModel(nn.Module):
    """Takes RGB images from 0 to 255, as (batch, height, width, 3) at the architecture's size."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        size = architecture.size
        # One value per element of a row: broadcasting over three channels is several times slower.
        mean, std = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD]).repeat(1, size[0])
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("inverse_std", 1 / std, persistent=False)

        stereo_config = architecture.stereoscennet
        tapnet_config = architecture.mf_tapnet
        self.stereoscennet: StereoScenNet | None = None
        self.time_turner: TimeTurner | None = None
        self.tap_encoder: Encoder | None = None
        self.tapnet: TAPNet | None = None
        self.head: InstrumentHead | None = None
        if stereo_config:
            self.stereoscennet = StereoScenNet(stereo_config, size, pretrained=pretrained)
        if tapnet_config:
            self.time_turner = TimeTurner(tapnet_config)
            if tapnet_config.encoder != SHARED_ENCODER:
                self.tap_encoder = create_encoder(
                    tapnet_config.encoder, size, pretrained=pretrained
                )
            self.tapnet = TAPNet(self.main_encoder.channels, tapnet_config)
        if architecture.instrument_head:
            self.head = InstrumentHead(
                self.main_encoder.channels,
                architecture.decoder_widths[-1],
                architecture.instrument_head,
                architecture.context,
            )

    @property
    def main_encoder(self) -> Encoder:
        """The encoder whose features TAPNet and the instrument head read."""
        if self.tap_encoder:
            return self.tap_encoder
        assert self.stereoscennet
        return self.stereoscennet.left_encoder

    def forward(
        self, left: Tensor, right: Tensor, state: RecurrentState, networks: Networks = "both"
    ) -> tuple[Tensor, RecurrentState]:
        """Return one frame's fp32 logits, (batch, channels, h, w), and the next frame's state."""
        features = self.decode(left, right, state, networks)
        logits = self.compute_logits(features)
        if features.prior is None:
            return logits, state
        return logits, self.compute_next_state(features.prior, logits)

    def normalize(self, images: Tensor) -> Tensor:
        """Return (batch, 3, height, width) with ImageNet's mean and deviation removed."""
        rows = (images.to(self.mean.dtype).flatten(2) - self.mean) * self.inverse_std
        return rows.view(images.shape).permute(0, 3, 1, 2)

    def create_initial_state(self, batch_size: int = 1) -> RecurrentState:
        config = self.architecture.mf_tapnet
        stride = config.flow_shrink if config else 1
        width, height = (side // stride for side in self.architecture.size)
        channels = PART_STATE_CHANNELS if config and config.part_prior else 1
        if config and config.smoothing:
            channels += SMOOTHED_CHANNEL_COUNT
        device = self.mean.device
        return RecurrentState(
            torch.zeros(batch_size, FLOW_FEATURE_CHANNELS, height // 2, width // 2, device=device),
            torch.zeros(batch_size, channels, height, width, device=device),
        )

    def decode(
        self,
        left: Tensor,
        right: Tensor,
        state: RecurrentState,
        networks: Networks = "both",
        tokens: Tensor | None = None,
    ) -> DecodedFeatures:
        """Run the encoders and decoders. `tokens` is the main transformer's output, if known."""
        left = self.normalize(left)

        def encode_left(encoder: Encoder) -> list[Tensor]:
            if tokens is not None and encoder is self.main_encoder:
                return encoder(left, tokens)
            return encoder(left)

        pyramid: list[Tensor] = []
        outputs: dict[Networks, Tensor] = {}
        prior = None
        if self.stereoscennet and networks != "mf_tapnet":
            pyramid = encode_left(self.stereoscennet.left_encoder)
            right_pyramid = self.stereoscennet.right_encoder(self.normalize(right))
            outputs["stereoscennet"] = self.stereoscennet(pyramid, right_pyramid)
        if self.tapnet and self.time_turner and networks != "stereoscennet":
            if not pyramid or self.tap_encoder:
                pyramid = encode_left(self.main_encoder)
            prior = self.time_turner(left, *state)
            outputs["mf_tapnet"] = self.tapnet(pyramid, prior)
        return DecodedFeatures(pyramid, outputs, prior)

    def compute_logits(self, features: DecodedFeatures, networks: Networks = "both") -> Tensor:
        """Return the instrument head's logits in fp32, or without one the mean of the papers'."""
        outputs = {
            name: output
            for name, output in features.decoder_outputs.items()
            if networks in (name, "both")
        }
        if self.head:
            head_logits = self.head(features.pyramid, list(outputs.values())).float()
            config = self.architecture.mf_tapnet
            prior = features.prior if "mf_tapnet" in outputs else None
            if config and prior and prior.logits and not self.training:
                return smooth_logits(head_logits, prior.logits, config.smoothing)
            return head_logits
        logits = self.compute_paper_logits(outputs)
        if "mf_tapnet" in logits:
            logits["mf_tapnet"] = convert_to_binary_logits(logits["mf_tapnet"])
        first, *others = logits.values()
        return ((first + others[0]) / 2 if others else first).float()

    def compute_paper_logits(self, outputs: dict[Networks, Tensor]) -> dict[Networks, Tensor]:
        """Apply each network's own output layer, as its paper defines it."""
        layers = {"stereoscennet": "stereoscennet.head", "mf_tapnet": "tapnet.head"}
        return {name: self.get_submodule(layers[name])(output) for name, output in outputs.items()}

    def compute_next_state(self, prior: TemporalPrior, logits: Tensor) -> RecurrentState:
        # An index exports as Gather, for which OpenVINO reorders every channel. A slice does not.
        mask = logits.narrow(1, MASK_CHANNEL, 1)
        if self.head:
            foreground = logits.narrow(1, FOREGROUND_CHANNEL, 1)
        else:
            foreground = torch.maximum(mask, logits.narrow(1, PROBE_CHANNEL, 1))
        foreground = F.interpolate(foreground, prior.foreground.shape[2:], mode="bilinear")
        probabilities = foreground.sigmoid()
        if prior.parts is not None:
            parts = mask.sigmoid() * logits[:, PART_CHANNELS].softmax(1)
            probabilities = torch.cat([probabilities, 1 - probabilities, parts], 1)
        if prior.logits is None:
            return RecurrentState(prior.flow_features, probabilities)
        prediction = torch.cat([probabilities, logits[:, :SMOOTHED_CHANNEL_COUNT]], 1)
        return RecurrentState(prior.flow_features, prediction)


def load_model(directory: ModelDirectory) -> SegmentationModel:
    """Load a model directory's weights, in fp32 and in evaluation mode."""
    model = SegmentationModel(directory.manifest.architecture)
    model.load_state_dict(load_file(directory.verify_file(WEIGHTS_FILE)))
    return model.eval()
