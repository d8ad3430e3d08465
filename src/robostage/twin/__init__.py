"""The simulated lab."""
