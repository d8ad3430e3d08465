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
    position_m: [1.1, 0.15, 0.6]
    look_at_m: [0.3, 0.0, 0.15]
  - name: side
    driver: twin_rgbd
    size_px: [320, 240]
    position_m: [0.55, -0.92, 0.55]
    look_at_m: [0.3, 0.0, 0.15]
  - name: wrist
    driver: twin_rgbd
    size_px: [320, 240]
    link: link6
    position_m: [0.085, 0.0, 0.06]
    look_at_m: [0.0, 0.0, 0.24]
    up: [1, 0, 0]

dome:
  count: 86
  centre_m: [0.27, 0.0, 0.18]
  radius_m: 1.0
  elevation_deg: [8, 80]
  size_px: [480, 270]
  fov_deg: 65

light:
  driver: twin
