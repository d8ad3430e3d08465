# Record one take of a board, calibrate from it, and end. If the board's place is on the arm, the arm carries it around.
launch:
  - arg: {name: rig, default: sim, description: "sim, sim86, or the path of a rig file"}
  - arg: {name: board, description: "carried, table, or the path of a board file"}
  - arg: {name: result, default: calibration.json, description: "The calibration file to write"}
  - arg: {name: poses, default: "30", description: "How many poses the arm carries the board to"}
  - arg: {name: wave_s, default: "60.0", description: "How long to record a board that has no place"}
  - arg:
      name: teleop
      default: none
      description: "With vive or console, its move button lets a real arm move"
      choice: [{value: vive}, {value: console}, {value: external}, {value: none}]
  - arg: {name: console, default: "false", description: "Whether to serve the console, and print the nodes' health"}

  # Every node that reads the rig adds this board to it, the safety filter included.
  - set_env: {name: ROBOSTAGE_BOARD, value: $(var board)}
  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: calibrator_node
      output: screen
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: result, value: $(var result), type: str}
        - {name: poses, value: $(var poses), type: int}
        - {name: wave_s, value: $(var wave_s), type: float}
