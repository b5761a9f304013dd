"""A model directory: the weights, the exported graph, and a manifest that describes both."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from surg_seg_ros.core.labels import PART_COLORS, PART_NAMES, TYPE_COLORS, TYPE_NAMES
from surg_seg_ros.errors import ModelError, format_validation_error
from surg_seg_ros.model.architecture import Architecture, FrozenConfig
from surg_seg_ros.system.atomic_write import write_atomically
from surg_seg_ros.system.output_record import compute_sha256

FORMAT_VERSION = 5
"""Every addition is optional. Format 2 added the instrument head and the reference outputs, 3 the
head's context and int8, 4 transformers, the part prior and kernels shared with the graph, and 5
smoothing."""
MANIFEST_FILE = "manifest.json"
GRAPH_FILE = "graph.onnx"
WEIGHTS_FILE = "weights.safetensors"
INT8_FILES = ("int8.xml", "int8.bin")
"""The graph in int8, in OpenVINO's format. They are optional."""
INT8_LOSS_KEY = "int8 mask IoU loss"
"""The key in `Manifest.scores` of the points of IoU that the int8 graph costs."""
REFERENCE_FILE = "reference.npz"

DEFAULT_MODEL = "default"
"""`large` on a GPU backend, and `compact` otherwise, including as the start of training."""
COMPACT_MODEL = "compact"
LARGE_MODEL = "large"
SHIPPED_MODELS = {
    DEFAULT_MODEL: Path(__file__).with_name(COMPACT_MODEL),
    COMPACT_MODEL: Path(__file__).with_name(COMPACT_MODEL),
    LARGE_MODEL: Path(__file__).with_name(LARGE_MODEL),
}

Color = tuple[int, int, int]


class Manifest(FrozenConfig):
    format_version: int = FORMAT_VERSION
    architecture: Architecture
    parts: tuple[str, ...] = PART_NAMES
    types: tuple[str, ...] = TYPE_NAMES
    part_colors: tuple[Color, ...] = Field(default=PART_COLORS, alias="part_colours")
    type_colors: tuple[Color, ...] = Field(default=TYPE_COLORS, alias="type_colours")
    training: dict[str, JsonValue]
    """The data and the recipe, and the same record of any initial model and teacher."""
    scores: dict[str, JsonValue] = Field(default_factory=dict)
    """Metrics on held-out sequences, if there were any, and `INT8_LOSS_KEY`."""
    sha256: dict[str, str]

    def save(self, directory: Path) -> None:
        text = self.model_dump_json(indent=2, by_alias=True) + "\n"
        with write_atomically(directory / MANIFEST_FILE) as staging_path:
            staging_path.write_text(text, "utf-8")

    def list_training_sequences(self) -> set[str]:
        """Return the sequences that this model, its initial model or its teacher trained on."""
        names: set[str] = set()
        records: list[JsonValue] = [self.training]
        while records:
            record = records.pop()
            if isinstance(record, dict):
                frames = record.get("frames")
                names.update(frames if isinstance(frames, dict) else ())
                records += [record.get("started_from"), record.get("teacher")]
        return names


@dataclass(frozen=True)
class ModelDirectory:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, model: str | Path) -> "ModelDirectory":
        """Read the manifest of a shipped model, by name, or of a directory."""
        path = Path(model).expanduser()
        if isinstance(model, str):
            path = SHIPPED_MODELS.get(model, path)
        manifest = _read_manifest(path / MANIFEST_FILE)
        if (manifest.parts, manifest.types) != (PART_NAMES, TYPE_NAMES):
            raise ModelError(
                f"{path} has the parts {manifest.parts} and types {manifest.types}, expected "
                f"{PART_NAMES} and {TYPE_NAMES}: the classes cannot be changed, so restore "
                f"{MANIFEST_FILE}"
            )
        return cls(path, manifest)

    @property
    def name(self) -> str:
        """`compact` or `large` for a shipped model, and otherwise the directory's path."""
        return self.path.name if self.path in SHIPPED_MODELS.values() else str(self.path)

    def record_scores(self, scores: dict[str, JsonValue]) -> None:
        """Add `scores` to those in the manifest."""
        self.manifest.model_copy(update={"scores": self.manifest.scores | scores}).save(self.path)

    def record_files(self, *names: str) -> None:
        """Add the checksums of files that have been written to the directory."""
        checksums = {name: compute_sha256(self.path / name) for name in names}
        self.manifest.model_copy(update={"sha256": self.manifest.sha256 | checksums}).save(
            self.path
        )

    def verify_file(self, name: str) -> Path:
        """Return the path of one of the directory's files, after checking its checksum."""
        path = self.path / name
        if name == GRAPH_FILE and name not in self.manifest.sha256:
            raise ModelError(f"{self.path} has no {name} yet: run `surg-seg export {self.path}`")
        if not path.is_file():
            raise _make_damage_error(path, "it is missing")
        if compute_sha256(path) != self.manifest.sha256.get(name):
            raise _make_damage_error(path, "its checksum differs from the manifest's")
        return path


def _read_manifest(path: Path) -> Manifest:
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise ModelError(
            f"cannot read {path} ({error.strerror}): set `model` to {', '.join(SHIPPED_MODELS)} "
            "or a directory that `surg-seg train` wrote"
        ) from error
    except ValueError as error:
        raise _make_damage_error(path, str(error)) from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(
            f"{path.parent} has model format {version}, but this release reads up to "
            f"{FORMAT_VERSION}: upgrade surg_seg_ros"
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise _make_damage_error(path, format_validation_error(error)) from error


def _make_damage_error(path: Path, reason: str) -> ModelError:
    return ModelError(f"{path} is damaged ({reason}): copy the whole model directory again")
