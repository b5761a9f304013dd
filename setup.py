from glob import glob

from setuptools import find_packages, setup

PACKAGE_NAME = "surg_seg_ros"
TRAIN_REQUIREMENTS = [
    "torch>=2.14",
    "timm>=1.0.22",
    "safetensors",
    "onnxscript",
    "tensorboard",
    "nncf>=3.5",
]

setup(
    name=PACKAGE_NAME,
    version="0.1.0",
    description="Surgical instrument masks from a stereo endoscope, on compiled engines.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE_NAME, f"{PACKAGE_NAME}.*"]),
    package_data={
        PACKAGE_NAME: [
            "py.typed",
            "model/compact/*",
            "model/large/*",
            "training/adaptation/*.yaml",
            "ros/*.xml",
            "evaluation/*.html",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE_NAME}"]),
        (f"share/{PACKAGE_NAME}", ["package.xml"]),
        (f"share/{PACKAGE_NAME}/launch", glob("launch/*.py")),
        (f"share/{PACKAGE_NAME}/config", glob("config/*.*")),
        (f"share/{PACKAGE_NAME}/examples", glob("examples/*.py")),
        (f"share/{PACKAGE_NAME}/config/training", glob("config/training/*.yaml")),
        # ROS looks for executables here, but pip and colcon both put entry points in bin/.
        (f"lib/{PACKAGE_NAME}", glob("libexec/*")),
    ],
    entry_points={
        "console_scripts": [
            f"surg-seg = {PACKAGE_NAME}.cli.main:main",
            f"seg_node = {PACKAGE_NAME}.ros.node.main:main",
        ]
    },
    install_requires=[
        # A Jetson's TensorRT comes with JetPack, but a CUDA binding does not. JetPack 6, which has
        # Python 3.10, has a CUDA 12 driver.
        'cuda-bindings<13; platform_machine == "aarch64" and python_version == "3.10"',
        'cuda-bindings; platform_machine == "aarch64"',
        "av>=14.1",
        "isal",
        "jinja2",
        "lz4",
        "mcap>=1.7",
        "natsort",
        "numpy>=1.26",
        "onnx>=1.16",
        "opencv-python-headless>=4.6",
        "openvino>=2026.4",
        "openvino-telemetry>=2026.5",  # Earlier releases are not known to honor the opt-out.
        "pillow",
        "platformdirs",
        "pycocotools",
        "pydantic>=2.7",
        "pyyaml",
        "rich",
        "rosbags>=0.10",
        "scipy",
        "typer>=0.16",
        "zstandard",
    ],
    extras_require={
        "tensorrt": ["tensorrt>=10.3", "cuda-bindings"],
        "tensorrt-rtx": ["tensorrt-rtx", "cuda-bindings"],
        "train": TRAIN_REQUIREMENTS,
        "dev": [
            *TRAIN_REQUIREMENTS,
            "colcon-core",
            "colcon-python-setup-py",
            "colcon-ros",
            "cuda-bindings",
            "hypothesis",
            "import-linter==2.18",
            "mypy==2.5.0",
            "pytest",
            "pytest-timeout",
            "ruff==0.17.9",
            "setuptools>=70.1",
            "tensorrt-rtx",
            "types-PyYAML",
        ],
    },
)
