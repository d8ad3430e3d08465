"""Takes as data: verdicts, episodes on one clock, exports and imports."""
