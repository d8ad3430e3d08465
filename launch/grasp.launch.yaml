# Show an object's best grasp in the console, with its predicted tilt, and do it when asked.
launch:
  - arg: {name: ranked, description: "The --out of `robostage grasps rank`"}
  - arg: {name: at, default: "", description: "Where the object stands, as x,y,yaw_deg. Without it, where it was scanned"}
  - arg: {name: rig, default: sim, description: "sim, or the path of a rig file"}
  - arg:
      name: teleop
      default: console
      description: "The controller with which the operator takes over"
      choice: [{value: vive}, {value: console}, {value: external}, {value: none}]
  - let: {name: task, value: $(var ranked)@$(var at)}

  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: grasp_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: object, value: $(var task), type: str}
