"""The settings that define a model's layers. A recipe states them and the manifest stores them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

Networks = Literal["both", "stereoscennet", "mf_tapnet"]
ImageSide = Annotated[int, Field(ge=64, multiple_of=32)]
Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=5)]
SHARED_ENCODER = "shared"


def is_transformer(encoder_name: str) -> bool:
    """Return whether a timm model name is that of a plain vision transformer, such as DINOv2."""
    return encoder_name.startswith("vit_")


class FrozenConfig(BaseModel):
    """Settings that are read from a file. They are immutable, and unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class StereoScenNetConfig(FrozenConfig):
    left_encoder: str
    """A timm model name: a convolutional network, or a `vit_` transformer."""
    right_encoder: str
    widths: Widths
    """Channels of each decoder block, from stride 16. Each block halves the stride."""
    project_skips: bool = False
    """Project each eye's features to the block's width before summing them."""

    @model_validator(mode="after")
    def _check_skip_channels(self) -> "StereoScenNetConfig":
        if self.left_encoder != self.right_encoder and not self.project_skips:
            raise ValueError(
                f"left_encoder={self.left_encoder!r} differs from right_encoder="
                f"{self.right_encoder!r}, so their channel counts may differ: set "
                "`project_skips: true`"
            )
        return self


class TapNetConfig(FrozenConfig):
    encoder: str
    """A timm model name, or `shared` for the features of StereoScenNet's left encoder."""
    widths: Widths
    """Channels of each attention-guided module, from stride 16. Each module halves the stride."""
    flow_shrink: Literal[2, 4, 8, 16] = 4
    """The factor by which the flow network's input is smaller than the model's."""
    dilation: int = Field(default=1, ge=0)
    """The radius by which the foreground prior is dilated, in pixels of the flow."""
    part_prior: bool = False
    """Also warp the part probabilities, and fuse them into the decoder at the output stride."""
    smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The greatest weight of the previous frame's warped logits in the current frame's. It applies
    only at inference, so it does not change the trained weights."""

    @model_validator(mode="after")
    def _check_prior_stride(self) -> "TapNetConfig":
        output_stride = 32 >> len(self.widths)
        if self.part_prior and self.flow_shrink != output_stride:
            raise ValueError(
                f"part_prior needs flow_shrink={self.flow_shrink} to equal the output stride, "
                f"which is {output_stride} with {len(self.widths)} widths"
            )
        return self


class Architecture(FrozenConfig):
    size: tuple[ImageSide, ImageSide]
    """Width and height of the engine's input."""
    stereoscennet: StereoScenNetConfig | None = None
    mf_tapnet: TapNetConfig | None = None
    instrument_head: PositiveInt | None = None
    """The width of the instrument head. Without one, the logits are those of the papers."""
    context: tuple[PositiveInt, ...] = ()
    """The dilation of each residual block that enlarges the head's receptive field."""

    @model_validator(mode="after")
    def _check_compatibility(self) -> "Architecture":
        stereo = self.stereoscennet
        tapnet = self.mf_tapnet
        if not stereo and not tapnet:
            raise ValueError("there is no network: set stereoscennet, mf_tapnet or both")
        if tapnet and tapnet.encoder == SHARED_ENCODER and not stereo:
            raise ValueError(
                "mf_tapnet.encoder is `shared` but there is no stereoscennet: name a timm model"
            )
        if tapnet and any(side % (4 * tapnet.flow_shrink) for side in self.size):
            raise ValueError(f"size={self.size} must be a multiple of 4 x flow_shrink")
        if tapnet and tapnet.smoothing and not (tapnet.part_prior and self.instrument_head):
            raise ValueError(f"smoothing={tapnet.smoothing} needs part_prior and instrument_head")
        if stereo and tapnet and len(stereo.widths) != len(tapnet.widths):
            raise ValueError("the networks' output strides differ: give both as many widths")
        if self.instrument_head and len(self.decoder_widths) < 2:
            raise ValueError("instrument_head needs at least two widths in each network")
        if self.instrument_head and stereo and tapnet:
            is_compatible = tapnet.encoder == SHARED_ENCODER and (
                tapnet.widths[-1] == stereo.widths[-1]
            )
            if not is_compatible:
                raise ValueError("instrument_head needs a shared encoder and equal last widths")
        return self

    @property
    def decoder_widths(self) -> tuple[int, ...]:
        """The widths of StereoScenNet's decoder, or else of MF-TAPNet's."""
        network = self.stereoscennet or self.mf_tapnet
        assert network
        return network.widths

    @property
    def choices(self) -> tuple[Networks, ...]:
        """The valid values of `networks`. `both` runs every network that the model has."""
        if self.stereoscennet and self.mf_tapnet:
            return ("both", "stereoscennet", "mf_tapnet")
        return ("both", "stereoscennet" if self.stereoscennet else "mf_tapnet")
