import itertools
import json
import os
import re
import sys
import threading
import time
from importlib.util import find_spec

import numpy as np
import pytest
import yaml
from node_test_client import (
    get_pixels,
)
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from support import ROOT, wait_until

from surg_seg_ros.messages.outputs import OUTPUTS


def stop_cleanly(process):
    """Send SIGTERM until `process` exits, because rclpy's handler can miss one signal.

    After SIGKILL, which leaves Fast DDS's shared-memory ports open, about one in ten of the
    processes that start next discovers this one's publishers but receives no message from them.
    """

    def terminate_and_poll():
        process.terminate()
        time.sleep(0.5)
        return process.poll() is not None

    wait_until(terminate_and_poll)


@pytest.fixture(params=[10, qos_profile_sensor_data], ids=["reliable", "best_effort"])
def start_example(request, spawn_process, start_node, client):
    """Return a function that starts the node and an example, then connects the camera."""
    environment = dict(os.environ)
    if find_spec("cv_bridge") is None:
        paths = [str(ROOT / "test" / "doubles"), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(path for path in paths if path)
    processes = []

    def start_example(script_name, last_subscribed_topic, image_subscriber_count=2):
        start_node()
        arguments = "--ros-args", "-r", f"__ns:={client.get_namespace()}"
        script = ROOT / "examples" / script_name
        process = spawn_process(sys.executable, script, *arguments, env=environment)
        processes.append(process)
        wait_until(lambda: client.count_subscribers(last_subscribed_topic))
        client.subscribe_to_outputs("mask")
        client.connect_camera(qos=request.param)
        left_publisher = client.image_publishers["left"]
        wait_until(lambda: left_publisher.get_subscription_count() == image_subscriber_count)
        return process

    yield start_example
    for process in processes:
        stop_cleanly(process)


def collect_output_lines(process):
    """Return a list to which a background thread appends the lines that `process` prints."""
    lines = []
    threading.Thread(target=lines.extend, args=[process.stdout], daemon=True).start()
    return lines


def test_match_masks_pairs_each_mask_with_its_image(start_example, client, scene):
    lines = collect_output_lines(start_example("match_masks.py", "surg_seg/left/mask"))
    seconds = itertools.count(1)
    expected_lines = set()

    def has_printed_four_lines():
        second = next(seconds)
        images = scene.image(second), scene.image(second, "right")
        mask = client.request_mask(second * 10**9, *images)
        expected_lines.add(f"{second}.000000000: {(mask > 0).mean():.1%} is instrument\n")
        return len(lines) >= 4

    # A BEST_EFFORT subscription can drop any image, so no particular stamp is awaited.
    wait_until(has_printed_four_lines)
    assert set(lines) <= expected_lines


def test_ar_overlay_draws_behind_the_instruments_at_one_depth_in_both_eyes(
    start_example, client, scene
):
    start_example("ar_overlay.py", "surg_seg/right/alpha")
    views = {eye: scene.view(0, eye) for eye in ("left", "right")}
    for eye in views:
        client.create_subscription(Image, f"ar/{eye}", client.received_messages[eye].append, 10)
    client.publish_camera_info(scene.calibration, scene.image(0))
    stamps = itertools.count(10**9, 10**8)

    def find_drawn_pixels(eye):
        messages = client.received_messages[eye]
        overlay = get_pixels(messages[-1]) if messages else views[eye].image
        return np.abs(overlay.astype(int) - views[eye].image).max(2) > 60

    def is_drawn_in_both_eyes():
        client.request_mask(next(stamps), views["left"].image, views["right"].image)
        return all(find_drawn_pixels(eye).any() for eye in views)

    wait_until(is_drawn_in_both_eyes)
    for eye, view in views.items():
        x, y, z = getattr(scene.calibration, eye).p @ [0.008, 0, 0.08, 1]
        rows, columns = np.indices(view.mask.shape)
        ball = np.hypot(columns - x / z, rows - y / z) < scene.camera_matrix[0, 0] * 0.014 / z
        assert find_drawn_pixels(eye)[ball & (view.mask == 0)].mean() > 0.9
        assert find_drawn_pixels(eye)[ball & (view.mask > 0)].mean() < 0.2
        assert find_drawn_pixels(eye)[~ball].mean() < 0.003


@pytest.mark.parametrize("start_example", [10], ids=["reliable"], indirect=True)
def test_print_tips_prints_pixels_and_then_depths_once_calibrated(start_example, client, scene):
    process = start_example("print_tips.py", "surg_seg/keypoints", image_subscriber_count=1)
    images = scene.image(0), scene.image(0, "right")
    stamps = itertools.count(10**9, 10**8)
    lines = collect_output_lines(process)

    def find_in_output(pattern):
        client.request_mask(next(stamps), *images)
        return re.search(pattern, "".join(lines))

    wait_until(lambda: find_in_output(r"track \d: pixel \(\d+, \d+\)\n"))
    client.publish_camera_info(scene.calibration, images[0])
    wait_until(lambda: find_in_output("depth"))
    depth_mm = float(find_in_output(r"depth ([\d.]+)").group(1))
    assert min(abs(depth_mm - 1000 * z) for _, _, z in scene.tips(0).values()) < 3


@pytest.mark.parametrize(
    ("name", "parse"), [("seg.rviz", yaml.safe_load), ("foxglove.json", json.loads)]
)
def test_viewer_configurations_use_existing_topics(name, parse):
    configuration = parse((ROOT / "config" / name).read_text())
    topics = set(re.findall(r"/surg_seg/([\w/]+)", str(configuration)))
    assert {"left/overlay", "right/overlay", "tips", "keypoints"} <= topics
    assert topics <= {output.topic for output in OUTPUTS.values()}


def test_rviz_configuration_shows_both_docks():
    geometry = yaml.safe_load((ROOT / "config" / "seg.rviz").read_text())["Window Geometry"]
    assert geometry["Hide Left Dock"] is False
    assert geometry["Hide Right Dock"] is False
