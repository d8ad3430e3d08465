# Publish a take, or any rosbag2, again. Recorded commands appear under /replay.
launch:
  - arg: {name: take, description: "A take's folder, a rosbag2's folder, or an .mcap or .db3 file"}
  - arg: {name: rate, default: "1.0", description: "Speed, from 0.01 to 100 times that of the recording"}
  - arg: {name: loop, default: "false", description: "Whether to start again at the end"}
  - arg: {name: drive, default: "false", description: "Whether to send the recorded commands to the rig's arm"}
  - arg: {name: start_arm, default: "true", description: "With drive, false uses the arm that is already running"}
  - arg: {name: rig, default: sim, description: "With drive, the rig whose arm may be moved"}
  - arg: {name: console, default: "false", description: "Whether to serve the console, and print the nodes' health"}
  - arg: {name: rviz, default: "false", description: "With the console, whether to open rviz2 too"}
  - arg: {name: task, default: "", description: "With drive, what lies on the twin's table"}
  - set_env: {name: ROBOSTAGE_TASK, value: $(var task)}

  - node:
      pkg: robostage
      exec: replay_node
      output: screen
      on_exit: shutdown
      param:
        - {name: take, value: $(var take), type: str}
        - {name: rate, value: $(var rate), type: float}
        - {name: loop, value: $(var loop), type: bool}
        - {name: rig, value: $(var rig), type: str}
        - {name: drive, value: $(var drive), type: bool}
  - include:
      if: $(and $(var drive) $(var start_arm))
      file: $(find-pkg-share robostage)/launch/arm.launch.yaml
  - include: {if: $(var console), file: $(find-pkg-share robostage)/launch/monitor.launch.yaml}
