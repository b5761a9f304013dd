import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

from surg_seg_ros import Segmenter
from surg_seg_ros.cli.main import main
from surg_seg_ros.recordings.synthetic import SyntheticScene
from surg_seg_ros.ros.transport import restrict_discovery_to_localhost

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
restrict_discovery_to_localhost()
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache_directory(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if "SURG_SEG_DATA" not in os.environ:
        pytest.skip("needs real surgical data: set SURG_SEG_DATA (see CONTRIBUTING.md)")
    return Path(os.environ["SURG_SEG_DATA"])


@pytest.fixture(scope="session")
def scene():
    return SyntheticScene(seed=7, size=(320, 256))


@pytest.fixture(scope="session")
def _shared_segmenter():
    with Segmenter("compact") as segmenter:
        yield segmenter


@pytest.fixture
def segmenter(_shared_segmenter):
    _shared_segmenter.reset()
    return _shared_segmenter


@dataclass
class CommandResult:
    error: str | None
    """The exit message, or None on success."""
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd):
    """A function that runs `surg-seg` in this process, and asserts that it fails iff `fails`.

    `fails=None` accepts either outcome.
    """

    def run_command(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["surg-seg", *map(str, arguments)])
        original_handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as exit_info:
            main()
        signal.signal(signal.SIGTERM, original_handler)
        error = exit_info.value.code if exit_info.value.code else None
        result = CommandResult(error, *capfd.readouterr())
        assert fails in (None, bool(result.error)), result
        if result.error:
            assert "\n" not in result.error
        return result

    return run_command
