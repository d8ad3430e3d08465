# The shipped policy on the twin. Copy this for an experiment of your own: a relative path is from where you launch it.
launch:
  - arg: {name: rig, default: sim}
  - arg: {name: task, default: pick_place}
  - arg: {name: policy, default: pick_place}
  - arg: {name: out, default: rollouts/pick_place}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
