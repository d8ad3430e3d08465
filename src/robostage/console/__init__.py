"""The operator's web page: its server, its 3D view, and the review of takes. Nothing here needs ROS."""
