# The twin as the Robo360 paper trains policies: four fixed views, and a dome for further ones. Its images are small.
arm:
  driver: twin
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]
  max_joint_speed_rad_s: 2.0
  max_tool_speed_m_s: 0.6

fence:
  min: [-0.35, -0.55, 0.0]
  max: [0.7, 0.55, 0.85]

cameras:
  - &camera
    name: front_left
    driver: twin_rgbd
    size_px: [160, 120]
    fov_deg: 55
    position_m: [1.0, -0.3, 0.65]
    look_at_m: [0.39, 0.0, 0.07]
  - {<<: *camera, name: front_right, position_m: [1.05, 0.35, 0.5]}
  - {<<: *camera, name: left, position_m: [0.5, -0.7, 0.65]}
  - {<<: *camera, name: right, position_m: [0.45, 0.72, 0.6]}

dome:
  count: 24
  centre_m: [0.39, 0.0, 0.07]
  radius_m: 0.95
  elevation_deg: [20, 60]
  size_px: [160, 120]
  fov_deg: 55

light:
  driver: twin
