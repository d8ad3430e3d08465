# The slippers task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: rig, default: sim4}
  - arg: {name: task, default: slippers}
  - arg: {name: policy, default: table/slippers/diffusion-fixed.onnx}
  - arg: {name: out, default: rollouts/slippers}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
