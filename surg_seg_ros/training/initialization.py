"""Creates the model that a recipe starts from, and freezes parts of it."""

import fnmatch
from collections.abc import Iterable

from surg_seg_ros.errors import SettingError
from surg_seg_ros.model.architecture import Architecture
from surg_seg_ros.model.directory import ModelDirectory
from surg_seg_ros.networks.layers import ResidualBlock
from surg_seg_ros.networks.segmentation_model import SegmentationModel, load_model
from surg_seg_ros.networks.tapnet import PriorFusion
from surg_seg_ros.training.recipe import Recipe


def create_initial_model(recipe: Recipe) -> SegmentationModel:
    if not recipe.start_from:
        assert recipe.architecture
        return SegmentationModel(recipe.architecture, pretrained=recipe.pretrained)
    start = load_model(ModelDirectory.open(recipe.start_from))
    if recipe.architecture is None or recipe.architecture == start.architecture:
        return start
    if not _is_compatible_architecture(start.architecture, recipe.architecture):
        raise SettingError(
            f"{recipe.start_from} has another architecture than the recipe, which may only add "
            "`context` or `part_prior`, or change `smoothing`: remove `architecture` from the "
            "recipe"
        )
    # The added layers are initialized to the identity.
    extended = SegmentationModel(recipe.architecture)
    extended.load_state_dict(start.state_dict(), strict=False)
    return extended


def freeze_parameters(model: SegmentationModel, patterns: Iterable[str]) -> None:
    """Freeze each matching module or parameter, and any normalization statistics in it."""
    modules = dict(model.named_modules())
    parameters = dict(model.named_parameters())
    for pattern in patterns:
        names = fnmatch.filter([*modules, *parameters], pattern)
        if not names:
            children = ", ".join(dict(model.named_children()))
            raise SettingError(
                f"`frozen` names {pattern}, which the model lacks: it has {children}"
            )
        for name in names:
            (modules[name].eval() if name in modules else parameters[name]).requires_grad_(False)


def interpolate_with_start(model: SegmentationModel, recipe: Recipe) -> None:
    """Move the weights by `keep_start` toward the initial ones, which limits forgetting."""
    if not (recipe.start_from and recipe.keep_start):
        return
    start = load_model(ModelDirectory.open(recipe.start_from))
    trained = model.state_dict()
    for name, initial in start.state_dict().items():
        if initial.is_floating_point():
            trained[name].lerp_(initial.to(trained[name].device), recipe.keep_start)
    initial_modules = dict(start.named_modules())
    for name, module in model.named_modules():
        if isinstance(module, ResidualBlock | PriorFusion) and name not in initial_modules:
            for parameter in module.branch[-1].parameters():
                parameter.data *= 1 - recipe.keep_start


def _is_compatible_architecture(start: Architecture, target: Architecture) -> bool:
    """Return whether `target` computes the same function in training with `start`'s weights."""
    reduced = target.model_dump()
    if not start.context:
        reduced["context"] = ()
    if start.mf_tapnet and target.mf_tapnet:
        reduced["mf_tapnet"]["smoothing"] = start.mf_tapnet.smoothing
        if not start.mf_tapnet.part_prior:
            reduced["mf_tapnet"]["part_prior"] = False
    return reduced == start.model_dump()
