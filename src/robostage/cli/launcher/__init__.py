"""Runs a strict subset of ROS 2's YAML launch format."""
