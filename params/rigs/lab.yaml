# An example of a real lab. Copy it, fill it in, and check it with `robostage doctor --rig FILE`.
# It names no device, so it can't reach one as it stands.
# Lengths are in metres, in the frame of the arm's base: x forward, y left, z up.

network: false                    # true lets ROS traffic leave this machine

arm:
  driver: xarm
  address:                        # the control box's IPv4 address, from the label on the box
  urdf: xarm6.urdf                # a shipped file, or a path from this one
  kinematics:                     # this arm's file from the vendor's gen_kinematics_params.py
  tool_offset_m: [0, 0, 0.172]    # from the flange to the point between the fingertips
  payload: {mass_kg: 0.9, centre_m: [0.007, 0, 0.049]}   # all that the flange carries
  attached: []                    # such as {name: board, link: link6, min: [...], max: [...]}
  joint_limits_rad:               # tighter than the URDF's
    joint1: [-2.0, 2.0]
  home_rad: [0, -0.5, -0.75, 0, 1.25, 0]
  max_joint_speed_rad_s: 1.0
  max_joint_acceleration_rad_s2: 10.0
  max_tool_speed_m_s: 0.25

stage: stage.urdf                 # the table and what else stands around the arm

fence:                            # no part of the arm or the gripper leaves this box
  min: [-0.35, -0.55, 0.0]
  max: [0.7, 0.55, 0.85]

keep_out:                         # boxes and spheres. Each camera with a position is one too
  - {name: monitor, min: [-0.35, 0.4, 0.0], max: [-0.2, 0.55, 0.5]}
  - {name: lamp, centre_m: [0.65, -0.5, 0.8], radius_m: 0.12}

controller:
  serial:                         # `robostage doctor` lists those that are switched on
  scale: 1.0                      # metres of the tool for each metre of the hand
  yaw_deg:                        # shown after you align the controller. With it, you needn't align again

cameras:
  - name: front                   # its topics are /cameras/front/...
    driver: realsense
    serial:                       # from the label under the camera
    size_px: [640, 480]
    rate_hz: 30
    position_m: [1.1, 0.15, 0.6]  # optional, as measured with a tape
    look_at_m: [0.3, 0.0, 0.15]
  - name: wrist
    driver: realsense
    serial:
    link: link6                   # it rides on this link, and its pose is in the link's frame
    position_m: [0.085, 0.0, 0.06]
    look_at_m: [0.0, 0.0, 0.24]
    up: [1, 0, 0]
  - name: overhead
    driver: webcam
    usb_port:                     # such as 1-2.3, for a camera with no serial of its own
    size_px: [1280, 720]
    exposure_s: 0.01              # or auto
  - name: dslr00
    driver: canon
    serial:                       # the 12 digits on the camera's base
    host: pi00

hosts:                            # the computers that the DSLRs are plugged into
  - name: pi00
    address:

canon:
  token_file: ~/.config/robostage/token
  settings: {shutterspeed: 1/200, aperture: 8, iso: 3200, whitebalance: Fluorescent}

light:                            # or `light: none`
  driver: serial                  # or gpio with a pin, or host with a host
  port:                           # the relay's name under /dev/serial/by-id
  pulse_s:                        # such as 3 for the paper's one pulse, in place of two short trains

recording:
  reserve_gb: 20                  # a take ends when the disk has less than this free
  max_take_s: 900
  max_missing_cameras: 0          # with more missing, a take is refused
  second_copy:                    # a folder that gets each movie too, before its card is cleared
  extra_topics: []                # such as [/wrench]
