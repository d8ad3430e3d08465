# Demonstrate with a bare hand. The arm is virtual, and the console draws it over each camera's picture.
launch:
  - arg: {name: rig, default: sim_hands, description: "sim_hands, or the path of a rig file like hands.yaml"}
  - arg: {name: out, default: hand_takes, description: "The folder that takes are saved in"}
  - arg: {name: hand, default: any, description: "Which to follow: any, left or right"}
  - arg: {name: upright, default: "false", description: "Whether the gripper keeps pointing down"}
  - arg: {name: board, default: "", description: "A board on the table, which places the arm if no camera has a pose"}
  - arg: {name: model, default: "", description: "MediaPipe's hand_landmarker.task. Without it, the models are fetched once"}
  - arg: {name: person, default: pick_up, description: "What the twin's person does, over and over, before the twin's cameras"}
  - set_env: {name: ROBOSTAGE_PERSON, value: $(var person)}
  - let: {name: task, value: empty}
  - let: {name: teleop, value: none}

  - include: {file: $(find-pkg-share robostage)/launch/capture.launch.yaml}
  - node:
      pkg: robostage
      exec: hands_node
      output: screen
      respawn: "true"
      respawn_delay: 0.5
      respawn_max_retries: 5
      on_exit: shutdown
      param:
        - {name: rig, value: $(var rig), type: str}
        - {name: hand, value: $(var hand), type: str}
        - {name: upright, value: $(var upright), type: bool}
        - {name: board, value: $(var board), type: str}
        - {name: model, value: $(var model), type: str}
