# Run a voxel agent through the planner and the safety filter. Each take is a run, and its task text is the instruction.
launch:
  - arg: {name: agent, description: "The ONNX file that `robostage hands train` wrote"}
  - arg: {name: rig, default: sim_hands, description: "sim_hands, or the path of a rig file"}
  - arg: {name: task, default: pick_up, description: "What lies on the twin's table"}
  - arg: {name: seed, default: "1000000000", description: "Where the twin's objects start"}
  - arg: {name: out, default: rollouts, description: "The folder that runs are saved in"}
  - arg:
      name: teleop
      default: console
      description: "The controller with which the operator takes over"
      choice: [{value: vive}, {value: console}, {value: external}, {value: none}]

  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: agent_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: agent, value: $(var agent), type: str}
