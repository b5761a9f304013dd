"""Backend selection. A backend's libraries are imported only when it is tried."""

import ctypes
import logging
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from surg_seg_ros.engines.protocol import Engine
from surg_seg_ros.engines.tensorrt.cuda_stream import find_cuda_library
from surg_seg_ros.errors import EngineError
from surg_seg_ros.model.architecture import Networks
from surg_seg_ros.model.directory import INT8_LOSS_KEY, ModelDirectory

Backend = Literal["auto", "tensorrt", "openvino", "openvino_int8", "torch"]

GPU_BACKENDS: tuple[Backend, ...] = ("tensorrt", "torch")
"""The backends that `auto` tries on an NVIDIA GPU, in order, before OpenVINO."""
MAX_INT8_IOU_LOSS = 0.5
"""The points of mask IoU that a model's int8 graph may cost for `auto` to select it."""
INSTALL_COMMANDS = {
    "tensorrt": "pip install tensorrt cuda-bindings (JetPack has its own TensorRT)",
    "openvino": "pip install openvino",
    "openvino_int8": "pip install openvino",
    "torch": "pip install torch timm safetensors onnxscript tensorboard nncf",
}

logger = logging.getLogger(__name__)
_start_failures: dict[Backend, str] = {}
"""The error of each backend that failed at its latest start under `auto` in this process."""


@dataclass(frozen=True)
class EngineSelection:
    """A validated engine, with the backend and the model that it runs."""

    engine: Engine
    backend: Backend
    model: ModelDirectory


def create_engine(
    model: ModelDirectory, networks: Networks, backend: Backend, threads: int
) -> Engine:
    """Call `select_engine` with the same model for every backend."""
    return select_engine(lambda _backend, _on_gpu: model, networks, backend, threads).engine


def select_engine(
    get_model: Callable[[Backend, bool], ModelDirectory],
    networks: Networks,
    backend: Backend,
    threads: int,
) -> EngineSelection:
    """Start `backend`, or for `auto` the first backend that works. Only `auto` falls back.

    `get_model(backend, on_gpu)` returns the model for each backend that is tried.
    """

    def start_backend(candidate: Backend) -> EngineSelection:
        try:
            model = get_model(candidate, _runs_on_gpu(candidate))
            engine = _open_engine(model, networks, candidate, threads)
        except ImportError as error:
            raise EngineError(
                f"the {candidate} backend is not installed ({error}): {INSTALL_COMMANDS[candidate]}"
            ) from error
        return EngineSelection(engine, candidate, model)

    def start_cpu_backend() -> EngineSelection:
        selection = None
        if _prefers_int8(get_model("openvino_int8", False)):
            selection = _try_backend("openvino_int8", start_backend)
        return start_backend("openvino") if selection is None else selection

    if backend != "auto":
        return start_backend(backend)
    if not has_nvidia_gpu():
        return start_cpu_backend()
    if selection := _try_gpu_backends(start_backend):
        return selection
    try:
        return start_cpu_backend()
    except EngineError as error:
        raise EngineError(
            f"no backend could start. {_format_skip_reasons()}. openvino: {error}"
        ) from error


def resolve_backend(backend: Backend, model: ModelDirectory) -> Backend:
    """Return a named backend unchanged, or the one that `auto` selects for `model`.

    Until an engine has been created, this assumes that every installed backend starts.
    """
    if backend != "auto":
        return backend
    if has_nvidia_gpu() and (gpu_backend := _find_gpu_backend()):
        return gpu_backend
    if _prefers_int8(model) and "openvino_int8" not in _start_failures:
        return "openvino_int8"
    return "openvino"


def get_idle_gpu_warning(backend: Backend) -> str | None:
    """Return a warning with the reasons if `auto` uses the CPU despite an NVIDIA GPU."""
    if backend != "auto" or not has_nvidia_gpu() or _find_gpu_backend():
        return None
    return f"the NVIDIA GPU is idle and inference runs on the CPU. {_format_skip_reasons()}"


def has_nvidia_gpu() -> bool:
    """Query the driver directly, so that the result does not depend on any Python package."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _try_gpu_backends(
    start_backend: Callable[[Backend], EngineSelection],
) -> EngineSelection | None:
    for candidate in GPU_BACKENDS:
        if reason := _describe_missing_dependency(candidate):
            logger.warning("backend `auto` skips %s: %s", candidate, reason)
        elif selection := _try_backend(candidate, start_backend):
            return selection
    return None


def _try_backend(
    backend: Backend, start_backend: Callable[[Backend], EngineSelection]
) -> EngineSelection | None:
    """Start one of the backends of `auto`, or log and record why it failed."""
    try:
        selection = start_backend(backend)
    except Exception as error:  # GPU libraries raise TypeError, RuntimeError and OSError.
        _start_failures[backend] = str(error)
        logger.warning("backend `auto` skips %s: %s", backend, error)
        return None
    _start_failures.pop(backend, None)
    return selection


def _find_gpu_backend() -> Backend | None:
    return next((backend for backend in GPU_BACKENDS if _get_skip_reason(backend) is None), None)


def _prefers_int8(model: ModelDirectory) -> bool:
    """An int8 graph whose cost was never measured, as in model format 3, is not preferred."""
    iou_loss = model.manifest.scores.get(INT8_LOSS_KEY)
    if not isinstance(iou_loss, float) or iou_loss >= MAX_INT8_IOU_LOSS:
        return False
    if find_spec("openvino") is None:
        return False
    from surg_seg_ros.engines.openvino.engine import is_int8_faster

    return is_int8_faster()


def _open_engine(
    model: ModelDirectory, networks: Networks, backend: Backend, threads: int
) -> Engine:
    if backend == "tensorrt":
        from surg_seg_ros.engines.tensorrt.engine import open_tensorrt_engine

        return open_tensorrt_engine(model, networks)
    if backend == "torch":
        from surg_seg_ros.engines.torch_engine import open_torch_engine

        return open_torch_engine(model, networks)
    from surg_seg_ros.engines.openvino.engine import open_openvino_engine

    return open_openvino_engine(model, networks, threads, int8=backend == "openvino_int8")


def _runs_on_gpu(backend: Backend) -> bool:
    if backend == "torch":
        from surg_seg_ros.engines.torch_engine import select_device

        return select_device() == "cuda"
    return backend == "tensorrt"


def _describe_missing_dependency(backend: Backend) -> str | None:
    """Return why a GPU backend cannot be tried, or None if it can."""
    if backend == "tensorrt":
        has_tensorrt = any(find_spec(name) for name in ("tensorrt", "tensorrt_rtx"))
        if has_tensorrt and find_cuda_library():
            return None
        return f"TensorRT or cuda-bindings is not installed: {INSTALL_COMMANDS[backend]}"
    try:
        return None if _runs_on_gpu(backend) else "this build of PyTorch cannot use the GPU"
    except (ImportError, OSError, RuntimeError) as error:
        return f"it cannot be imported ({error})"


def _get_skip_reason(backend: Backend) -> str | None:
    if backend in _start_failures:
        return _start_failures[backend]
    return _describe_missing_dependency(backend)


def _format_skip_reasons() -> str:
    return ". ".join(f"{backend}: {_get_skip_reason(backend)}" for backend in GPU_BACKENDS)
