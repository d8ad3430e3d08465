# Teleoperate the arm and record takes. Start and stop them with `robostage take`.
launch:
  - arg: {name: rig, default: sim, description: "sim, sim86, or the path of a rig file"}
  - arg: {name: out, default: takes, description: "The folder that takes are saved in"}
  - arg:
      name: teleop
      default: scripted
      description: "The hand controller. With external you publish /teleop/pose, and with none /command/teleop"
      choice: [{value: vive}, {value: console}, {value: scripted}, {value: external}, {value: none}]
  - arg: {name: repeat, default: "true", description: "Whether the scripted hand demonstrates over and over, unasked"}
  - arg: {name: console, default: "true", description: "Whether to serve the console, and print the nodes' health"}
  - arg: {name: rviz, default: "false", description: "With the console, whether to open rviz2 too"}
  - arg: {name: task, default: "", description: "What lies on the twin's table, in the place of the rig's own"}
  - set_env: {name: ROBOSTAGE_TASK, value: $(var task)}
  - let: {name: with_controller, value: $(not-equals $(var teleop) none)}

  - node:
      pkg: robostage
      exec: recorder_node
      output: screen
      respawn: "true"
      respawn_delay: 0.2
      # `ros2 launch` can't tell a refusal, such as of a bad rig, from a crash. This ends the graph after a few.
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - &rig {name: rig, value: $(var rig), type: str}
        - {name: out, value: $(var out), type: str}
        - {name: with_controller, value: $(var with_controller), type: bool}
  - include: {file: $(find-pkg-share robostage)/launch/arm.launch.yaml}
  - node:
      if: $(equals $(var teleop) scripted)
      pkg: robostage
      exec: controller_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param: [*rig, {name: repeat, value: $(var repeat), type: bool}]
  - node:
      if: $(equals $(var teleop) console)
      pkg: robostage
      exec: pendant_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param: [*rig]
  - node:
      if: $(equals $(var teleop) vive)
      pkg: robostage
      exec: vive_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param: [*rig]
  - node:
      if: $(var with_controller)
      pkg: robostage
      exec: teleop_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param: [*rig]
  - node: {pkg: robostage, exec: cameras_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: dslr_array_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: floodlight_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: flash_detector_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: director_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: inspector_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - include: {if: $(var console), file: $(find-pkg-share robostage)/launch/monitor.launch.yaml}
