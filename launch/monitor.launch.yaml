# Watch a running graph: serves the console, prints each change in a node's health, and opens rviz2 if there is one.
launch:
  - arg: {name: rig, default: sim, description: "The rig, which says whether its graph is on the network"}
  - arg: {name: console_host, default: "127.0.0.1", description: "The address that the console is served on"}
  - arg: {name: console_port, default: "8360", description: "Its port, or the next that is free. 0 is any"}
  - arg: {name: rviz, default: "true", description: "Whether to open rviz2, where it and a display exist"}

  - node:
      pkg: robostage
      exec: monitor_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param: [&rig {name: rig, value: $(var rig), type: str}]
  - node:
      pkg: robostage
      exec: console_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      param:
        - *rig
        - {name: host, value: $(var console_host), type: str}
        - {name: port, value: $(var console_port), type: int}
  - node: {if: $(var rviz), pkg: robostage, exec: rviz_node, output: screen, param: [*rig]}
