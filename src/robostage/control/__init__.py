"""Clutch, inverse kinematics and the safety filter."""
