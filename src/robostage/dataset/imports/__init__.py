"""Takes from what other tools recorded."""
