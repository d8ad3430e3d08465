# Run a policy behind the safety filter. Each take is a rollout. On the twin, rollouts also run unasked until you step in.
launch:
  - arg: {name: rig, default: sim, description: "sim, sim4, or the path of a rig file"}
  - arg: {name: policy, default: pick_place, description: "An ONNX file, or the name of a shipped policy"}
  - arg: {name: task, default: pick_place, description: "What lies on the twin's table"}
  - arg: {name: seed, default: "1000000000", description: "Where the twin's objects start"}
  - arg: {name: out, default: rollouts, description: "The folder that rollouts are saved in"}
  - arg:
      name: teleop
      default: console
      description: "The controller with which the operator takes over"
      choice: [{value: vive}, {value: console}, {value: external}, {value: none}]
  - arg: {name: repeat, default: "true", description: "Whether the twin runs rollouts unasked"}
  - arg: {name: device, default: auto, description: "auto, cpu or cuda"}
  - arg: {name: executed_steps, default: "12", description: "How many steps of a chunk pass before the next is worked out"}
  - arg: {name: raw_images, default: "false", description: "Whether the policy takes raw images, and not JPEGs"}
  - arg: {name: delay_s, default: "0.0", description: "Added to each inference, to try a policy against latency"}
  - arg: {name: views, default: "", description: "The cameras to use, between commas. Without it, the policy's own"}
  - arg: {name: spare_views, default: "0", description: "How many of them may fall silent before the arm is held"}
  - arg: {name: averaged, default: "1", description: "How many inferences, on warped pictures, make each chunk"}

  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: policy_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - &rig {name: rig, value: $(var rig), type: str}
        - {name: policy, value: $(var policy), type: str}
        - {name: device, value: $(var device), type: str}
        - {name: executed_steps, value: $(var executed_steps), type: int}
        - {name: raw_images, value: $(var raw_images), type: bool}
        - {name: delay_s, value: $(var delay_s), type: float}
        - {name: views, value: $(var views), type: str}
        - {name: spare_views, value: $(var spare_views), type: int}
        - {name: averaged, value: $(var averaged), type: int}
  # It exits at once unless the rig is the twin.
  - node: {pkg: robostage, exec: referee_node, output: screen, param: [*rig, {name: repeat, value: $(var repeat), type: bool}]}
