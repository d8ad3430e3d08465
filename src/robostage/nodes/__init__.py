"""ROS nodes. Each translates messages for a ROS-free module."""
