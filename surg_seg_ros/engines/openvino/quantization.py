"""Post-training int8 quantization of a model directory, for the `openvino_int8` backend."""

import logging
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np

from surg_seg_ros.engines.openvino.engine import OpenVinoEngine, extract_int8_subgraph, ov
from surg_seg_ros.engines.validation import INT8_TOLERANCE, StereoPair, validate_engine
from surg_seg_ros.errors import EngineError
from surg_seg_ros.model.directory import GRAPH_FILE, INT8_FILES, ModelDirectory
from surg_seg_ros.model.onnx_graph import IMAGE_INPUTS, NEXT_STATE_PREFIX, STATE_INPUTS, load_graph

# isort: split
import nncf  # NNCF uses OpenVINO's telemetry, so it is imported after the opt-out.

FLOAT_OPERATORS = [
    *("MatMul", "Softmax", "Multiply", "Divide", "Power", "Subtract", "ReduceSum"),
    *("Add", "Concat", "Minimum", "Negative", "Sigmoid"),
]
"""The operators of attention, embeddings, shortcuts and logits, which are sensitive to rounding."""
FLOAT_CONVOLUTION_DEPTH = 8
"""This many convolutions after each image stay in float. Most rounding error arises there."""

logger = logging.getLogger(__name__)


def add_int8_graph(path: Path, pairs: list[StereoPair]) -> None:
    """Calibrate on `pairs`, run as one sequence, and save the graph if it passes validation."""
    model = ModelDirectory.open(path)
    core = ov.Core()
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    # Unlike read_model, this folds batch normalization, so that each layer is rounded only once.
    onnx_graph = load_graph(model.verify_file(GRAPH_FILE))
    float_graph = ov.convert_model(BytesIO(onnx_graph.SerializeToString()))
    samples = list(_generate_calibration_inputs(core.compile_model(float_graph, "CPU"), pairs))
    float_names = _find_warp_dependencies(float_graph) + _find_early_convolutions(float_graph)
    ignored_scope = nncf.Scope(names=float_names, types=FLOAT_OPERATORS, validate=False)
    logging.getLogger("nncf").setLevel(logging.ERROR)
    # NNCF imports this module, which warns on every machine without CUDA.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    int8_graph = nncf.quantize(
        float_graph,
        nncf.Dataset(samples),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=ignored_scope,
        subset_size=len(samples),
        # Without VNNI, a processor sums products in 16 bits, which 8-bit weights overflow.
        advanced_parameters=nncf.AdvancedQuantizationParameters(nncf.OverflowFix.ENABLE),
    )
    try:
        for networks in model.manifest.architecture.choices:
            compiled_model = core.compile_model(extract_int8_subgraph(int8_graph, networks), "CPU")
            validate_engine(OpenVinoEngine(compiled_model, "int8"), model, networks, INT8_TOLERANCE)
    except EngineError as error:
        logger.warning("%s will have no int8 graph: %s", path, error)
        return
    ov.save_model(int8_graph, path / INT8_FILES[0], compress_to_fp16=False)
    model.record_files(*INT8_FILES)


def _generate_calibration_inputs(
    compiled_model: ov.CompiledModel, pairs: list[StereoPair]
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the graph's inputs for each pair, with the state that the previous pairs produce."""
    output_names = {name for port in compiled_model.outputs for name in port.names}
    state = {name: np.zeros(compiled_model.input(name).shape, np.float32) for name in STATE_INPUTS}
    for pair in pairs:
        images = {name: image[None] for name, image in zip(IMAGE_INPUTS, pair, strict=True)}
        inputs = state | images
        yield inputs
        outputs = compiled_model(inputs)
        for name in STATE_INPUTS:
            output_name = f"both/{NEXT_STATE_PREFIX}{name}"
            if output_name in output_names:
                state[name] = outputs[output_name]


def _find_warp_dependencies(graph: ov.Model) -> list[str]:
    """Return the names of the GridSample nodes and their ancestors, which include the flow."""
    names: set[str] = set()
    for node in reversed(graph.get_ordered_ops()):
        if node.get_type_name() == "GridSample" or node.get_friendly_name() in names:
            names.add(node.get_friendly_name())
            names.update(port.get_node().get_friendly_name() for port in node.input_values())
    return sorted(names)


def _find_early_convolutions(graph: ov.Model) -> list[str]:
    """Return the names of the convolutions within `FLOAT_CONVOLUTION_DEPTH` of an input."""
    depths: dict[str, int] = {}
    names = []
    for node in graph.get_ordered_ops():
        name = node.get_friendly_name()
        input_names = [port.get_node().get_friendly_name() for port in node.input_values()]
        depths[name] = max((depths[input_name] for input_name in input_names), default=0)
        if node.get_type_name() in ("Convolution", "GroupConvolution"):
            depths[name] += 1
            if depths[name] <= FLOAT_CONVOLUTION_DEPTH:
                names.append(name)
    return names
