"""Benchmarks. Each figure is measured in the run that prints it."""
