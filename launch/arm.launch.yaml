# The arm behind its safety filter, with its planner and its frames. The other graphs include this one.
launch:
  - arg: {name: rig, default: sim, description: "sim, sim86, or the path of a rig file"}
  - arg: {name: seed, default: "0", description: "Where the twin's objects start"}

  - node:
      pkg: robostage
      exec: arm_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param:
        - &rig {name: rig, value: $(var rig), type: str}
        - &seed {name: seed, value: $(var seed), type: int}
  # It exits at once unless the rig's control box is emulated.
  - node: {pkg: robostage, exec: control_box_node, output: screen, param: [*rig, *seed]}
  - node: {pkg: robostage, exec: planner_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: safety_filter_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: tf_publisher_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
