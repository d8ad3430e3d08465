# The real xArm driver against an emulated control box, with the twin behind it. As a real arm does, it starts
# stopped, has the cautious default speeds, and runs a program only while the move button is held.
arm:
  driver: xarm
  emulated: true
  port: 5502  # the real one, 502, needs root
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]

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
  count: 12
  centre_m: [0.27, 0.0, 0.18]
  radius_m: 1.0
  size_px: [320, 180]
  fov_deg: 65

light:
  driver: twin
