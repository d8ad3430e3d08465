# The shipped policy on the twin. Copy this for an experiment of your own: a relative path is from where you launch it.
launch:
  - include:
      file: $(find-pkg-share robostage)/launch/deploy.launch.yaml
      arg:
        - {name: rig, value: sim}
        - {name: task, value: pick_place}
        - {name: policy, value: pick_place}
        - {name: out, value: rollouts/pick_place}
