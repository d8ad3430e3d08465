"""What pyproject.toml can't say in a form that both pip and colcon accept."""

from pathlib import Path

from setuptools import find_packages, setup

NODES = [
    "agent", "arm", "calibrator", "camera", "cameras", "console", "control_box", "controller", "director", "dslr_array",
    "flash_detector", "floodlight", "grasp", "hands", "inspector", "monitor", "pendant", "planner", "policy",
    "recorder", "referee", "replay", "rviz", "safety_filter", "stereo", "teleop", "tf_publisher", "twin_camera",
    "vive", "wipe",
]  # fmt: skip
SHARED_FOLDERS = ["launch", "launch/experiments", "urdf", *sorted(map(str, Path("params").iterdir()))]

setup(
    python_requires=">=3.12",  # Jazzy's own rclpy is built for 3.12. `make` uses the one in .python-version
    license="Apache-2.0",
    package_dir={"": "src"},
    packages=find_packages("src"),
    package_data={"robostage": ["py.typed"], "robostage.console": ["static/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/robostage"]),
        ("share/robostage", ["package.xml"]),
        ("share/robostage/hook", ["resource/commands.dsv"]),  # colcon.meta names it, to put `robostage` on the PATH
        *[(f"share/robostage/{folder}", sorted(map(str, Path(folder).glob("*.*")))) for folder in SHARED_FOLDERS],
    ],
    entry_points={
        "console_scripts": [
            "robostage = robostage.cli.main:main",
            *[f"{node}_node = robostage.nodes.main:main" for node in NODES],
        ]
    },
)
