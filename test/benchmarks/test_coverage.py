import re
from pathlib import Path

from support import ROOT

BENCHMARKS_DIRECTORY = ROOT / "benchmarks"


def test_every_benchmark_has_a_smoke_test():
    benchmark_names = {
        ".".join(path.relative_to(BENCHMARKS_DIRECTORY).with_suffix("").parts)
        for path in BENCHMARKS_DIRECTORY.rglob("*.py")
        if path.parent.name != "common"
        and re.search(r"(save|update_fold)_results\(", path.read_text())
    }
    tested_names = {
        name
        for path in Path(__file__).parent.glob("test_*.py")
        for name in re.findall(r'run_benchmark\(\s*"([\w.]+)"', path.read_text())
    }
    assert benchmark_names
    assert benchmark_names == tested_names
