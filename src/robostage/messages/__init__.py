"""Arrays to and from ROS messages, live or in bags. Needs no ROS."""
