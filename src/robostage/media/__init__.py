"""Images and video files."""
