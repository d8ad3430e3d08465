"""Poses and lenses."""
