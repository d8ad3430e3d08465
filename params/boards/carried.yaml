# For hand-eye calibration. It prints on A3. The gripper holds it by the middle of its bottom edge.
type: charuco
columns: 6
rows: 3
square_m: 0.065
marker_m: 0.05
dictionary: DICT_4X4_50
margin_m: 0.012
place:
  link: link_tcp
  centre_m: [0.0, 0.0, 0.1]
  rpy_deg: [90, 0, 0]
