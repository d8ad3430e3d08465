"""Trains networks on takes, and writes them as ONNX files."""
