from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from support import load_short_recipe
from training_support import fit_recipe, make_dataset, make_recipe

from surg_seg_ros.errors import SettingError
from surg_seg_ros.training.data import batches
from surg_seg_ros.training.initialization import create_initial_model
from surg_seg_ros.training.recipe import Recipe

NO_FLOW_STEPS = {"steps": 0, "batch": 1, "learning_rate": 1}


def make_small_transformer_recipe(**settings):
    recipe = load_short_recipe("large", steps=8, batch=2) | {"flow": NO_FLOW_STEPS} | settings
    recipe["architecture"]["size"] = (96, 64)
    return Recipe.model_validate(recipe)


def test_cached_features_spare_the_transformer(scene, tmp_path):
    frozen = ["stereoscennet.left_encoder.backbone"]
    recipe = make_small_transformer_recipe(feature_reuse=4, clip_length=2, frozen=frozen)
    with patch.object(batches, "run_frozen_blocks", wraps=batches.run_frozen_blocks) as spy:
        fit_recipe(recipe, make_dataset(scene, recipe), tmp_path)
    encoded_frame_count = sum(len(call.args[1]) for call in spy.call_args_list)
    assert encoded_frame_count == 8 * 2 // 4


def test_blocks_after_the_cached_ones_are_trained(scene, tmp_path):
    frozen = load_short_recipe("large_unfrozen")["frozen"]
    recipe = make_small_transformer_recipe(feature_reuse=2, frozen=frozen)
    torch.manual_seed(recipe.seed)
    initial = create_initial_model(recipe).main_encoder.backbone
    trained = fit_recipe(recipe, make_dataset(scene, recipe), tmp_path).main_encoder.backbone
    changed = [
        index
        for index, (before, after) in enumerate(zip(initial.blocks, trained.blocks, strict=True))
        if not torch.allclose(before.mlp.fc1.weight, after.mlp.fc1.weight)
    ]
    assert changed == [9, 10, 11]


def test_cached_features_need_a_frozen_transformer(scene, tmp_path):
    recipe = make_small_transformer_recipe(feature_reuse=4, frozen=[])
    with pytest.raises(SettingError, match="feature_reuse=4"):
        fit_recipe(recipe, make_dataset(scene, recipe), tmp_path)


def test_checkpoint_is_refused_when_one_label_differs(scene, tmp_path):
    recipe = make_recipe(flow=NO_FLOW_STEPS)
    dataset = make_dataset(scene, recipe)
    trained = fit_recipe(recipe, dataset, tmp_path)
    resumed = fit_recipe(recipe, dataset, tmp_path)
    assert all(map(torch.equal, trained.parameters(), resumed.parameters()))
    labels = dataset["scene"][0].labels.copy()
    labels[0, 0] = 1
    dataset["scene"][0] = replace(dataset["scene"][0], labels=labels)
    with pytest.raises(SettingError, match="other data"):
        fit_recipe(recipe, dataset, tmp_path)


def test_teacher_is_not_loaded_when_every_frame_is_fully_labeled(scene, tmp_path):
    recipe = make_recipe(flow=NO_FLOW_STEPS, segmentation=NO_FLOW_STEPS, teacher="large")
    with patch("surg_seg_ros.training.trainer.load_model") as load_model:
        fit_recipe(recipe, make_dataset(scene, recipe), tmp_path)
    load_model.assert_not_called()
