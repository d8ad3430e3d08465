# For a static scene. It prints on A3, and lies face up on the table with its long side along the arm's y axis.
# Measure `place` for your own. Without it, the result is not tied to the arm.
type: charuco
columns: 7
rows: 5
square_m: 0.054
marker_m: 0.042
dictionary: DICT_4X4_50
place:
  centre_m: [0.47, 0.0, 0.005]
  rpy_deg: [0, 0, 90]
