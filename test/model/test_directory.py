import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from surg_seg_ros import Segmenter
from surg_seg_ros.errors import ModelError
from surg_seg_ros.model import onnx_graph
from surg_seg_ros.model.directory import (
    GRAPH_FILE,
    MANIFEST_FILE,
    SHIPPED_MODELS,
    ModelDirectory,
)


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(SHIPPED_MODELS["compact"], tmp_path / "model")


@pytest.mark.parametrize("backend", ["openvino", "torch"])
@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_older_format_gives_the_logits_that_it_gave_when_saved(version, backend):
    directory, (y, x) = Path(__file__).with_name(f"format_{version}"), np.mgrid[:64, :64]
    frames = [np.dstack([4 * x + 9 * t, 4 * y, x * y // 8 + 20 * t]).astype("u1") for t in range(3)]
    with Segmenter(directory, backend=backend, crop="none") as segmenter:
        segmenter(frames[0], frames[1])
        result = segmenter(frames[1], frames[2])
    assert np.abs(result.logits - np.load(f"{directory}_scores.npy")).mean() < 0.03
    assert result.instances.shape == result.alpha.shape == (64, 64)


def test_newer_format_is_refused_with_the_remedy(model_copy):
    (model_copy / MANIFEST_FILE).write_text(json.dumps({"format_version": 99, "new": "field"}))
    with pytest.raises(ModelError, match=r"format 99.*upgrade"):
        ModelDirectory.open(model_copy)


@pytest.mark.parametrize("name", [GRAPH_FILE, MANIFEST_FILE])
def test_truncated_file_is_refused_by_name(model_copy, name):
    (model_copy / name).write_bytes((model_copy / name).read_bytes()[:500])
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        Segmenter(model_copy, backend="openvino")


def test_missing_directory_is_refused_with_the_valid_values(tmp_path):
    with pytest.raises(ModelError, match="surg-seg train"):
        ModelDirectory.open(tmp_path / "absent")


@pytest.mark.parametrize(
    ("networks", "inputs", "has_warp"),
    [
        ("both", ["left", "right", "features", "foreground"], True),
        ("stereoscennet", ["left", "right"], False),
        ("mf_tapnet", ["left", "features", "foreground"], True),
    ],
)
def test_subgraph_has_only_what_its_networks_need(networks, inputs, has_warp):
    subgraph = onnx_graph.extract_subgraph(SHIPPED_MODELS["compact"] / GRAPH_FILE, networks).graph
    assert [value.name for value in subgraph.input] == inputs
    assert any(node.op_type == "GridSample" for node in subgraph.node) == has_warp


def test_shipped_graph_names_no_path_of_the_machine_that_exported_it():
    for name in (GRAPH_FILE, "int8.xml"):
        assert not re.search(
            rb'\.py", line|"/(home|root|tmp|work)', (SHIPPED_MODELS["compact"] / name).read_bytes()
        )


def test_other_classes_are_refused(model_copy):
    fields = json.loads((model_copy / MANIFEST_FILE).read_text())
    (model_copy / MANIFEST_FILE).write_text(json.dumps(fields | {"parts": ["background", "tool"]}))
    with pytest.raises(ModelError, match="classes cannot be changed"):
        ModelDirectory.open(model_copy)
