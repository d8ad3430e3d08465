"""Learned stereo, and the synthetic scenes that it learns from."""
