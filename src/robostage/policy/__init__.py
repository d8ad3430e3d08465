"""Runs a trained policy, without torch or ROS."""
