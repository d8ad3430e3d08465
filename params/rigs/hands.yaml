# One RealSense over any table, and no robot. The arm is virtual, and `launch hands` stands it on the table.
arm:
  driver: twin
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]
  max_joint_speed_rad_s: 2.0
  max_tool_speed_m_s: 0.6

fence:
  min: [-0.35, -0.55, 0.0]
  max: [0.7, 0.55, 0.85]

cameras:
  - name: front
    driver: realsense
    serial:  # from the label under the camera
