# The twin with the dome of the Robo360 paper: 3 RGB-D cameras and 86 DSLRs.
# The images are smaller than the paper's 640x480 and 1920x1080, which need more than two cores.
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
    driver: twin_rgbd
    size_px: [320, 240]
    position_m: [0.95, 0.1, 0.5]
    look_at_m: [0.35, 0.0, 0.1]
  - name: side
    driver: twin_rgbd
    size_px: [320, 240]
    position_m: [0.45, -0.72, 0.45]
    look_at_m: [0.35, 0.0, 0.1]
  - name: wrist
    driver: twin_rgbd
    size_px: [320, 240]
    link: link6
    position_m: [0.075, 0.0, 0.03]
    look_at_m: [0.0, 0.0, 0.24]
    up: [1, 0, 0]

dome:
  count: 86
  centre_m: [0.3, 0.0, 0.15]
  radius_m: 1.0
  elevation_deg: [8, 80]
  size_px: [480, 270]
  fov_deg: 65

light:
  driver: twin
  pulse_s: 3.0
