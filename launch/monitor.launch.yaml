# Watch a running graph: prints each change in a node's health.
launch:
  - arg: {name: rig, default: sim, description: "The rig, which says whether its graph is on the network"}

  - node: {pkg: robostage, exec: monitor_node, output: screen, param: [{name: rig, value: $(var rig), type: str}]}
