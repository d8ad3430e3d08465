# The arm behind its safety filter, with its frames. The other graphs include this one.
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
        - {name: seed, value: $(var seed), type: int}
  - node: {pkg: robostage, exec: safety_filter_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
  - node: {pkg: robostage, exec: tf_publisher_node, output: screen, respawn: "true", respawn_delay: 0.5, param: [*rig]}
