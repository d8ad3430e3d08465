"""The take store, and what fills it."""
