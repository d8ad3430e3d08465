# Capture, with depth, the surface and boxes from a pair of cameras.
launch:
  - arg: {name: rig, default: sim_stereo, description: "sim_stereo, or the path of a rig file"}
  - arg: {name: left, default: "", description: "The left camera. Without it, the rig's first infrared pair or two cameras"}
  - arg: {name: right, default: "", description: "The right camera. Without it, the left one's infrared pair"}
  - arg: {name: model, default: shipped, description: "An ONNX file of `robostage stereo train`, or shipped"}
  - arg: {name: stereo_hz, default: "5", description: "The most pairs to match in a second"}
  - arg: {name: nearest_m, default: "0.35", description: "What is nearer is not looked for, which saves time"}
  - arg:
      name: teleop
      default: console
      description: "The controller with which the operator drives"
      choice: [{value: vive}, {value: console}, {value: external}, {value: none}]

  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: stereo_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: left, value: $(var left), type: str}
        - {name: right, value: $(var right), type: str}
        - {name: model, value: $(var model), type: str}
        - {name: rate_hz, value: $(var stereo_hz), type: float}
        - {name: nearest_m, value: $(var nearest_m), type: float}
