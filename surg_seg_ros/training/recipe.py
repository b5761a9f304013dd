"""The recipe: every setting that determines what `surg-seg train` produces."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from surg_seg_ros.core.array_types import Size
from surg_seg_ros.errors import SettingError, format_validation_error
from surg_seg_ros.model.architecture import Architecture, FrozenConfig
from surg_seg_ros.model.directory import ModelDirectory

Fraction = Annotated[float, Field(ge=0, le=1)]


class Schedule(FrozenConfig):
    steps: NonNegativeInt
    batch_size: PositiveInt = Field(alias="batch")
    learning_rate: PositiveFloat
    encoder_rate: PositiveFloat = 1.0
    """The learning rate of the pretrained backbones, as a fraction of `learning_rate`."""
    optimizer: Literal["Adam", "AdamW", "Muon", "RMSprop"] = Field("AdamW", alias="optimiser")
    weight_decay: float = Field(default=0.0, ge=0)
    """Applied to kernels, and not to biases or normalization parameters."""
    cosine: bool = True
    """Warm the learning rate up, then decay it to zero. Otherwise it is constant."""
    ema_decay: float = Field(default=0.0, ge=0, lt=1)
    """The decay of an exponential moving average of the weights, which is then the result."""
    loss_weights: dict[str, PositiveFloat] = Field(default_factory=dict, alias="emphasis")
    """Factors for loss terms, by their names in the log."""


class AugmentationProbabilities(FrozenConfig):
    """The probability that a clip gets each augmentation."""

    pasted: Fraction = 0.5
    """Instruments from other frames are pasted over the frame."""
    bare_tissue: Fraction = 0.1
    """The background is a frame with its instruments inpainted. Up to three others are pasted."""
    bench_top: Fraction = 0.1
    """The same, on a rendered bench top or on recolored tissue."""
    discolored: Fraction = Field(0.3, alias="discoloured")
    """Patches of the background become dark or gray, like instruments."""
    backlit: Fraction = 0.0
    """Instruments and the image's corners become nearly black."""
    rods: Fraction = 0.12
    """A rendered rod, labeled as the probe, is pasted on tissue."""
    held: Fraction = 0.0
    """The tip of such a rod, or of the probe, is pasted between an instrument's jaws."""
    sutures: Fraction = 0.0
    """A needle or a thread is drawn through an instrument's jaws, as background."""
    distractors: Fraction = 0.3
    """A patch of another background is pasted as background, so that a seam implies no label."""
    overlays: Fraction = 0.15
    """On-screen text, icons and status bars are drawn over the image."""
    round_view: Fraction = 0.06
    """The image is black outside an ellipse."""
    grayscale: Fraction = 0.06
    degraded: Fraction = 0.3
    """For each frame after a clip's first: strong blur, haze, darkness or glare."""


class Recipe(FrozenConfig):
    architecture: Architecture | None = None
    start_from: str | None = None
    """A shipped model or a model directory. `architecture` may add `context` or `part_prior`,
    and change `smoothing`."""
    keep_start: Fraction = 0.0
    """The weight of that model in the result, which is interpolated with the trained weights."""
    teacher: str | None = None
    """A model that labels the unlabeled frames, and the tasks that labeled frames lack."""
    unlabeled_every: PositiveInt = 1
    """The teacher labels two consecutive frames in every N of an unlabeled video."""
    pretrained: bool = True
    """Start the encoders from timm's pretrained weights, which are downloaded."""
    seed: NonNegativeInt = 0
    flow: Schedule = Schedule.model_validate({"steps": 1500, "batch": 16, "learning_rate": 3e-3})
    """The flow network is trained first, without labels, and is then frozen."""
    segmentation: Schedule
    clip_length: PositiveInt = 2
    """The frames in a training clip. Each is one step, whose prior comes from the step before."""
    frozen: tuple[str, ...] = ()
    """Modules or parameters that are not trained, by glob patterns of their PyTorch names."""
    feature_reuse: PositiveInt = 1
    """The mean number of times that each clip is trained on, with the output of a transformer's
    frozen blocks cached. Above 1 it saves most of their time, and costs up to 8 GB of memory."""
    synthetic_share: Fraction = 0.0
    """The probability that a clip comes from the synthetic scene."""
    augmentation: AugmentationProbabilities = Field(
        AugmentationProbabilities.model_validate({}), alias="shares"
    )
    sequence_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Sampling factors by glob pattern of the sequence's name. A sequence's base weight is the
    square root of its number of labeled frames."""
    semi_supervised: bool = True
    """Also train on unlabeled frames, through the flow to a labeled neighbor."""
    label_every: PositiveInt = 1
    """Use the labels of only every Nth frame, to measure the effect of fewer labels."""
    int8_frames: NonNegativeInt = 128
    """The number of training frames that calibrate the int8 graph. With 0 there is none."""
    label_offset: float = 0.0
    """How far a recording's labels lie right of and below its images, in pixels at the model's
    size. It does not apply to `labs` sets, pseudo-labels or the synthetic scene."""

    @model_validator(mode="after")
    def _check_model_is_defined(self) -> "Recipe":
        if not (self.architecture or self.start_from):
            raise ValueError("set architecture or start_from")
        return self

    @cached_property
    def size(self) -> Size:
        """The width and height of the model's input."""
        if self.architecture:
            return self.architecture.size
        assert self.start_from
        return ModelDirectory.open(self.start_from).manifest.architecture.size


def read_recipe(path: Path) -> Recipe:
    try:
        return Recipe.model_validate(yaml.safe_load(path.read_bytes()))
    except OSError as error:
        raise SettingError(f"cannot read the recipe {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise SettingError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        reason = format_validation_error(error)
        raise SettingError(f"{path} is not a valid recipe: {reason}") from error
