"""The rig file and the arm model."""
