"""The OpenVINO engine."""

import os
import platform
from io import BytesIO

import onnx

from surg_seg_ros.core.array_types import LogitArray, RgbImage
from surg_seg_ros.engines.cache import load_or_build_engine
from surg_seg_ros.engines.protocol import LEFT_STREAM, RIGHT_STREAM, STREAM_COUNT, Engine
from surg_seg_ros.engines.validation import INT8_TOLERANCE, TOLERANCE
from surg_seg_ros.errors import ModelError
from surg_seg_ros.model.architecture import Networks
from surg_seg_ros.model.directory import INT8_FILES, ModelDirectory
from surg_seg_ros.model.onnx_graph import (
    IMAGE_INPUTS,
    LOGITS_OUTPUT,
    NEXT_STATE_PREFIX,
    STATE_INPUTS,
)

# Importing OpenVINO sends usage data unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov

# The bindings deadlock if two threads create their first NumPy view at once, so create it here.
ov.Tensor(ov.Type.f32, [1]).data.fill(0)


def is_int8_faster() -> bool:
    """Return whether this is an x86 processor without bf16. With it, bf16 is the faster."""
    precision = ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return platform.machine() == "x86_64" and precision == ov.Type.f32


def open_openvino_engine(
    model: ModelDirectory, networks: Networks, threads: int, *, int8: bool
) -> Engine:
    core = ov.Core()
    # Pinned threads cannot migrate away from a core that is busy receiving the next frame.
    core.set_property("CPU", {"ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": threads})
    if int8:
        if INT8_FILES[0] not in model.manifest.sha256:
            raise ModelError(f"{model.path} has no int8 graph: set `backend` to openvino")
        int8_paths = [model.verify_file(name) for name in INT8_FILES]
        # The hint applies to the layers that are not quantized.
        core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        precision = "int8"
    else:
        int8_paths = []
        precision = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    device_name = core.get_property("CPU", "FULL_DEVICE_NAME").strip()
    description = f"OpenVINO {precision} on {device_name}"
    capabilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    int8_checksums = [model.manifest.sha256[path.name] for path in int8_paths]
    target = f"{description} {ov.get_version()} {capabilities} {int8_checksums}"

    def build_plan(onnx_subgraph: onnx.ModelProto) -> bytes:
        if int8:
            subgraph = extract_int8_subgraph(core.read_model(*int8_paths), networks)
        else:
            subgraph = core.read_model(onnx_subgraph.SerializeToString())
        plan = BytesIO()
        core.compile_model(subgraph, "CPU").export_model(plan)
        return plan.getvalue()

    def load_plan(plan: bytes) -> OpenVinoEngine:
        return OpenVinoEngine(core.import_model(BytesIO(plan), "CPU"), description)

    tolerance = INT8_TOLERANCE if int8 else TOLERANCE
    return load_or_build_engine(model, networks, target, build_plan, load_plan, tolerance)


def extract_int8_subgraph(full_graph: ov.Model, networks: Networks) -> ov.Model:
    """Do what `onnx_graph.extract_subgraph` does on an OpenVINO graph, but keep unused inputs."""
    graph = full_graph.clone()
    prefix = f"{networks}/"
    results = []
    for port in graph.outputs:
        names = {name.removeprefix(prefix) for name in port.names if name.startswith(prefix)}
        if names:
            port.get_tensor().set_names(names)
            results.append(port.get_node())
    return ov.Model(results, graph.get_parameters())


class OpenVinoEngine:
    """An `Engine` with one inference request per stream, whose inputs hold that stream's state."""

    def __init__(self, compiled_model: ov.CompiledModel, description: str) -> None:
        self.description = description
        self._requests = [compiled_model.create_infer_request() for _ in range(STREAM_COUNT)]
        ports = (*compiled_model.inputs, *compiled_model.outputs)
        port_names = {name for port in ports for name in port.names}
        self._image_names = [name for name in IMAGE_INPUTS if name in port_names]
        self._state_names = [
            name for name in STATE_INPUTS if NEXT_STATE_PREFIX + name in port_names
        ]
        for stream_index in range(STREAM_COUNT):
            self.reset(stream_index)

    def run(self, left: RgbImage, right: RgbImage, stream_index: int = 0) -> LogitArray:
        request = self._requests[stream_index]
        for name, image in zip(self._image_names, (left, right), strict=False):
            request.get_tensor(name).data[0] = image
        request.infer(share_outputs=True)
        for name in self._state_names:
            request.get_tensor(name).data[:] = request.get_tensor(NEXT_STATE_PREFIX + name).data
        return request.get_tensor(LOGITS_OUTPUT).data[0].copy()

    def run_both_eyes(self, left: RgbImage, right: RgbImage) -> list[LogitArray]:
        return [self.run(left, right, LEFT_STREAM), self.run(right, left, RIGHT_STREAM)]

    def reset(self, stream_index: int = 0) -> None:
        for name in self._state_names:
            self._requests[stream_index].get_tensor(name).data[:] = 0

    def close(self) -> None:
        del self._requests
