name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: python:3.14
      options: --privileged  # for the network namespace that the tests run in
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  launch:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/surg_seg_ros
      - name: Install as the README says
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          apt-get update
          apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages .venv
          touch .venv/COLCON_IGNORE
          .venv/bin/pip install "numpy<2" src/surg_seg_ros
          .venv/bin/python -m colcon build
      - name: Launch the node, and test it over DDS
        env:
          PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1  # ROS's plugins need the system's pytest
        run: |
          source install/setup.bash
          surg-seg doctor
          .venv/bin/pip install "pytest>=8" hypothesis wheel
          cd src/surg_seg_ros
          ../../.venv/bin/python -c "import launch_ros, vision_msgs"  # or their tests would skip
          ../../.venv/bin/python -m pytest test/ros
