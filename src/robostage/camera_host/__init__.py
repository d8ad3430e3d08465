"""The service that runs beside a few Canons, as on a Raspberry Pi. It needs neither ROS nor NumPy."""
