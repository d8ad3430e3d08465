# The twin, with two RGB-D cameras near enough to make out fingers.
arm:
  driver: twin
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]
  max_joint_speed_rad_s: 2.0
  max_tool_speed_m_s: 0.6

fence:
  min: [-0.35, -0.55, 0.0]
  max: [0.7, 0.55, 0.85]

cameras:
  - name: left
    driver: twin_rgbd
    size_px: [480, 360]
    fov_deg: 60
    position_m: [0.95, 0.3, 0.45]
    look_at_m: [0.36, 0.0, 0.14]
  - name: right
    driver: twin_rgbd
    size_px: [480, 360]
    fov_deg: 60
    position_m: [0.95, -0.3, 0.45]
    look_at_m: [0.36, 0.0, 0.14]
