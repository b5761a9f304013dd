"""Measures the throughput and peak memory of `run` and `eval` on bags of raw stereo images.

To exclude startup time, a command's frame rate is computed from the difference between a long bag
and a short one. The baseline is a `Segmenter` on frames that are already in memory.
"""

import os
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.common.datasets import make_stereo_clip
from benchmarks.common.measurement import compute_medians, read_memory_usage
from benchmarks.common.project import CLI_COMMAND
from benchmarks.common.reporting import save_results
from surg_seg_ros import Segmenter
from surg_seg_ros.core.array_types import Size
from surg_seg_ros.core.frame import Frame
from surg_seg_ros.model.directory import LARGE_MODEL
from surg_seg_ros.recordings.bags.writer import BagWriter
from surg_seg_ros.recordings.recording import Sample
from surg_seg_ros.system.allocator import retain_large_allocations

COMMAND_TEMPLATES = {
    "run mcap to directory": "run {directory}/{bag}.mcap -o {directory}/out",
    "run mcap to mcap": "run {directory}/{bag}.mcap -o {directory}/out.mcap",
    "run db3 to db3": "run {directory}/{bag}.db3 -o {directory}/out.db3",
    "run mcap to mp4": "run {directory}/{bag}.mcap -o {directory}/out.mp4",
    "eval mcap": "eval {directory}/{bag}.mcap",
}


def main(
    data_directory: Path,
    short_frame_count: Annotated[int, typer.Option("--short")] = 40,
    run_count: Annotated[int, typer.Option("--runs")] = 3,
    model: str = "default",
    size: Size = (1280, 1024),
    command_names: Annotated[list[str] | None, typer.Option("--command")] = None,
) -> None:
    """`--command` selects rows by name, such as "run mcap to mp4". The default is all of them."""
    templates = {name: COMMAND_TEMPLATES[name] for name in command_names or COMMAND_TEMPLATES}
    retain_large_allocations()
    long_frame_count = 10 * short_frame_count
    frames = make_stereo_clip(data_directory, size, long_frame_count)
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in templates}
    with TemporaryDirectory() as directory:
        for suffix in {Path(template.split()[1]).suffix for template in templates.values()}:
            write_bag(Path(directory, f"short{suffix}"), frames[:short_frame_count])
            write_bag(Path(directory, f"long{suffix}"), frames)
        for _ in range(run_count):
            for name, template in templates.items():
                baseline_hz = measure_baseline_hz(frames[: 4 * short_frame_count], model)
                measure_bag = partial(measure_command, template, model, directory)
                short_seconds, short_mb = measure_bag("short")
                long_seconds, long_mb = measure_bag("long")
                command_hz = (long_frame_count - short_frame_count) / (long_seconds - short_seconds)
                runs[name].append(
                    {
                        "bare_hz": baseline_hz,
                        "hz": command_hz,
                        "percent_of_bare": 100 * command_hz / baseline_hz,
                        "short_mb": short_mb,
                        "long_mb": long_mb,
                    }
                )
    metrics = {
        "model": model,
        "size": size,
        "frames": [short_frame_count, long_frame_count],
        "runs": run_count,
        "median": {name: compute_medians(runs[name]) for name in runs},
    }
    save_results("replay_large" if model == LARGE_MODEL else "replay", metrics)


def write_bag(path: Path, frames: list[Frame]) -> None:
    with closing(BagWriter(path)) as writer:
        for frame in frames:
            writer.write_sample(Sample(frame))


def measure_baseline_hz(frames: list[Frame], model: str) -> float:
    """Return the frames per second at which a `Segmenter` computes mask, parts and types."""
    os.sync()
    with Segmenter(model) as segmenter:
        segmenter(frames[0].left, frames[0].right)
        start_time = time.perf_counter()
        for frame in frames:
            result = segmenter(frame.left, frame.right, frame.stamp)
            _ = result.mask, result.parts, result.types
        return len(frames) / (time.perf_counter() - start_time)


def measure_command(
    template: str, model: str, directory: str, bag_name: str
) -> tuple[float, float]:
    """Return the duration in seconds and the peak resident megabytes of one command."""
    subprocess.run("rm -rf out out.* && sync", shell=True, cwd=directory, check=True)
    arguments = [
        argument.format(directory=directory, bag=bag_name) for argument in template.split()
    ]
    command = [*CLI_COMMAND, *arguments, "--model", model]
    peak_mb = 0.0
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    # getrusage would report this process's own peak, which a child inherits.
    while process.poll() is None:
        peak_mb = max(peak_mb, read_memory_usage(process.pid).get("VmHWM", 0))
        time.sleep(0.02)
    if process.returncode != 0:
        raise typer.Exit(process.returncode)
    return time.perf_counter() - start_time, peak_mb


if __name__ == "__main__":
    typer.run(main)
