from collections import namedtuple
from types import SimpleNamespace

import pytest

from surg_seg_ros import Segmenter
from surg_seg_ros.engines import factory
from surg_seg_ros.engines.tensorrt import cuda_stream
from surg_seg_ros.errors import EngineError
from surg_seg_ros.model.directory import INT8_LOSS_KEY, ModelDirectory

StubEngine = namedtuple("StubEngine", "description")
COMPACT = ModelDirectory.open("compact")
LARGE = ModelDirectory.open("large")


@pytest.fixture
def machine(monkeypatch):
    """A simulated machine with a GPU, on which every backend starts unless `errors` names it."""
    machine = SimpleNamespace(
        has_gpu=True,
        has_bf16=True,
        packages={"tensorrt", "pycuda"},
        torch_device="cuda",
        errors={},
        attempts=[],
    )

    def open_engine(model, networks, backend, threads):
        machine.attempts.append(backend)
        if backend in machine.errors:
            raise machine.errors[backend]
        return StubEngine(f"engine of {model.name}")

    def select_device():
        if machine.torch_device is None:
            raise ImportError("No module named 'torch'")
        return machine.torch_device

    monkeypatch.setattr(factory, "_start_failures", {})
    monkeypatch.setattr(factory, "_open_engine", open_engine)
    monkeypatch.setattr(factory, "has_nvidia_gpu", lambda: machine.has_gpu)
    monkeypatch.setattr("surg_seg_ros.engines.torch_engine.select_device", select_device)
    monkeypatch.setattr(
        "surg_seg_ros.engines.openvino.engine.is_int8_faster", lambda: not machine.has_bf16
    )
    for module in (factory, cuda_stream):
        monkeypatch.setattr(
            module, "find_spec", lambda name: name in {"openvino", *machine.packages}
        )
    return machine


def select_engine(backend="auto", cpu_model=COMPACT):
    return factory.select_engine(
        lambda _, on_gpu: LARGE if on_gpu else cpu_model, "both", backend, 0
    )


@pytest.mark.parametrize(
    ("has_gpu", "packages", "torch_device", "expected"),
    [
        (False, {"tensorrt", "pycuda"}, "cpu", "openvino"),
        (True, {"tensorrt", "pycuda"}, "cuda", "tensorrt"),
        (True, {"tensorrt_rtx", "cuda", "cuda.bindings"}, None, "tensorrt"),
        (True, {"tensorrt", "cuda"}, "cuda", "torch"),
        (True, {"tensorrt", "cuda"}, "cpu", "openvino"),
        (True, {"pycuda"}, None, "openvino"),
    ],
)
def test_auto_selects_the_first_installed_backend(
    machine, has_gpu, packages, torch_device, expected
):
    vars(machine).update(has_gpu=has_gpu, packages=packages, torch_device=torch_device)
    assert factory.resolve_backend("auto", COMPACT) == expected
    assert select_engine().backend == expected
    assert machine.attempts == [expected]
    warning = factory.get_idle_gpu_warning("auto")
    if has_gpu and expected == "openvino":
        assert "pip install tensorrt" in warning
    else:
        assert warning is None


@pytest.mark.parametrize("error_class", [EngineError, ImportError, TypeError])
def test_auto_falls_back_to_torch_and_logs_the_reason(machine, caplog, error_class):
    machine.errors = {"tensorrt": error_class("driver too old")}
    assert select_engine() == factory.EngineSelection(StubEngine("engine of large"), "torch", LARGE)
    assert "driver too old" in caplog.text
    assert factory.resolve_backend("auto", COMPACT) == "torch"
    assert factory.get_idle_gpu_warning("auto") is None


def test_auto_falls_back_to_the_cpu_model_until_the_gpu_recovers(machine):
    machine.errors = {"tensorrt": EngineError("driver too old"), "torch": RuntimeError("no memory")}
    assert select_engine() == factory.EngineSelection(
        StubEngine("engine of compact"), "openvino", COMPACT
    )
    assert machine.attempts == ["tensorrt", "torch", "openvino"]
    assert factory.resolve_backend("auto", COMPACT) == "openvino"
    assert "driver too old. torch: no memory" in factory.get_idle_gpu_warning("auto")

    machine.errors = {}
    assert select_engine().backend == "tensorrt"
    assert factory.get_idle_gpu_warning("auto") is None


@pytest.mark.parametrize(
    ("scores", "has_bf16", "expected"),
    [
        (COMPACT.manifest.scores, False, "openvino_int8"),
        ({INT8_LOSS_KEY: -0.1}, False, "openvino_int8"),
        ({INT8_LOSS_KEY: 0.1}, True, "openvino"),
        ({INT8_LOSS_KEY: 0.5}, False, "openvino"),
        ({}, False, "openvino"),
    ],
)
def test_auto_selects_int8_only_where_it_is_faster_and_measured_to_be_accurate(
    machine, scores, has_bf16, expected
):
    vars(machine).update(has_gpu=False, has_bf16=has_bf16)
    model = ModelDirectory(COMPACT.path, COMPACT.manifest.model_copy(update={"scores": scores}))
    assert factory.resolve_backend("auto", model) == expected
    assert select_engine(cpu_model=model).backend == expected


def test_auto_falls_back_from_int8_to_floating_point(machine, caplog):
    vars(machine).update(has_gpu=False, has_bf16=False)
    machine.errors = {"openvino_int8": EngineError("validation failed")}
    assert select_engine().backend == "openvino"
    assert "skips openvino_int8: validation failed" in caplog.text
    assert factory.resolve_backend("auto", COMPACT) == "openvino"


def test_error_has_every_reason_when_no_backend_starts(machine):
    for backend in ("tensorrt", "torch", "openvino"):
        machine.errors[backend] = EngineError(f"{backend} fault")
    with pytest.raises(EngineError, match=r"tensorrt fault.*torch fault.*openvino fault"):
        select_engine()


@pytest.mark.parametrize("backend", ["tensorrt", "torch", "openvino_int8"])
def test_named_backend_never_falls_back(machine, backend):
    machine.errors = {backend: ImportError("missing library")}
    with pytest.raises(EngineError, match=r"missing library.*pip install"):
        select_engine(backend)
    assert machine.attempts == [backend]


def test_torch_on_a_cpu_gets_the_cpu_model(machine):
    machine.torch_device = "cpu"
    assert select_engine("torch").model == COMPACT


@pytest.mark.skipif(factory.has_nvidia_gpu(), reason="needs a machine with no GPU")
def test_real_tensorrt_failure_is_an_error_only_when_the_backend_is_named(monkeypatch):
    monkeypatch.setattr(factory, "_start_failures", {})
    monkeypatch.setattr(factory, "has_nvidia_gpu", lambda: True)
    with pytest.raises(EngineError, match="nvidia-smi"):
        Segmenter(backend="tensorrt")
    with Segmenter() as segmenter:
        assert segmenter.backend.startswith("OpenVINO")
    assert "nvidia-smi" in factory.get_idle_gpu_warning("auto")


@pytest.mark.parametrize(
    ("model", "backend", "failing", "expected"),
    [
        ("default", "auto", (), "large"),
        ("default", "auto", ("tensorrt",), "large"),
        ("default", "auto", ("tensorrt", "torch"), "compact"),
        ("default", "openvino", (), "compact"),
        ("compact", "auto", (), "compact"),
        ("large", "openvino", (), "large"),
    ],
)
def test_default_model_is_large_only_on_a_gpu_backend_that_starts(
    machine, model, backend, failing, expected
):
    machine.errors = {name: EngineError("no device") for name in failing}
    assert Segmenter(model, backend=backend).model.name == expected
