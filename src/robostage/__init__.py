"""RoboStage: capture robot demonstrations with 1 to 100 cameras."""
