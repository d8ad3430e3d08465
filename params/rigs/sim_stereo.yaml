# The twin, with two cameras side by side, and things on its table to move and to wipe under.
arm:
  driver: twin
  home_rad: [0, -0.8, -0.6, 0, 1.4, 0]
  max_joint_speed_rad_s: 2.0
  max_tool_speed_m_s: 0.6

fence:
  min: [-0.35, -0.55, 0.0]
  max: [0.7, 0.55, 0.85]

task: wipe

cameras:
  - name: left
    driver: twin_rgbd
    size_px: [320, 240]
    rate_hz: 10
    fov_deg: 62
    position_m: [0.76, 0.01, 0.56]
    look_at_m: [0.4, 0.01, 0.0]
  - name: right
    driver: twin_rgbd
    size_px: [320, 240]
    rate_hz: 10
    fov_deg: 62
    position_m: [0.76, 0.11, 0.56]
    look_at_m: [0.4, 0.11, 0.0]
