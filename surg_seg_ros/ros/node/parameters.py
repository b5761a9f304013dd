"""The node's parameters. `make reference` generates their documentation from this module."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError

from surg_seg_ros.core.frame import Layout
from surg_seg_ros.engines.factory import Backend
from surg_seg_ros.errors import SettingError, format_validation_error
from surg_seg_ros.model.architecture import FrozenConfig, Networks
from surg_seg_ros.pipeline.scene_settings import SCENE_SETTING_NAMES

DYNAMIC_PARAMETER_NAMES = ("crop", *SCENE_SETTING_NAMES)
"""The parameters that can be set in every state. The others are read on configure."""


class Parameters(FrozenConfig):
    model: str = Field(
        default="default",
        description="`compact`, `large`, or a model directory written by `surg-seg train` or "
        "`adapt`. `default` is `large` on a GPU backend, and otherwise `compact`.",
    )
    networks: Networks = Field(
        default="both", description="`both`, or `stereoscennet` or `mf_tapnet` alone."
    )
    backend: Backend = Field(
        default="auto",
        description="`auto`, `tensorrt`, `openvino`, `openvino_int8` or `torch`. `auto` tries "
        "TensorRT, PyTorch on CUDA and then OpenVINO, in int8 where that is faster and accurate. "
        "An explicit backend has no fallback.",
    )
    threads: int = Field(
        default=0,
        ge=0,
        description="The maximum number of CPU threads for OpenVINO. 0 uses all cores.",
    )
    input_layout: Layout = Field(
        default="stereo",
        description="`stereo`, `side_by_side`, `top_bottom` or `mono`. The last three use only "
        "the left topic. The left eye is the left or the top half.",
    )
    input_rectified: bool = Field(
        default=False,
        description="Declares that the images are rectified, for 3D positions. Topics with "
        "`image_rect` in their name always count as rectified.",
    )
    image_transport: Literal["raw", "compressed", "zstd"] = Field(
        default="raw",
        description="`raw`, or `compressed` or `zstd` to subscribe to `<topic>/compressed` or "
        "`<topic>/zstd`.",
    )
    input_reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto",
        description="`auto`, `reliable` or `best_effort`. `auto` matches the camera's QoS, "
        "even if the camera starts after the node.",
    )
    approximate_sync_tolerance_seconds: float = Field(
        default=0.0,
        ge=0,
        description="0 estimates the clock offset between the eyes and subtracts it. Up to half a "
        "frame period, it is the largest stamp difference in a pair. Above that, it is the "
        "largest clock offset to expect.",
    )
    crop: str = Field(
        default="auto",
        description="`auto` to remove black borders, `none`, or `x,y,w,h` in pixels. Pixels "
        "outside the crop are background.",
    )
    allowed_types: str | int | list[str | int] = Field(
        default="all",
        description="The instrument types that can occur on this rig, as a list or with commas, "
        "such as `large_needle_driver,prograsp_forceps`. No other type is reported.",
    )
    max_instruments: int = Field(
        default=0,
        ge=0,
        description="The most instruments to report, by track confidence. 0 is no limit.",
    )
    ignore_mask: str = Field(
        default="",
        description="The path of a PNG at the size of one eye's image. Its non-zero pixels are "
        "always background.",
    )
    autostart: bool = Field(
        default=True, description="Configure and activate without a lifecycle manager."
    )


def validate_parameters(values: Mapping[str, Any]) -> Parameters:
    """Return `values` with defaults for the missing ones, or raise `SettingError`."""
    try:
        return Parameters.model_validate(values)
    except ValidationError as error:
        raise SettingError(f"invalid parameter: {format_validation_error(error)}") from error
