# The rope task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: rig, default: sim4}
  - arg: {name: task, default: rope}
  - arg: {name: policy, default: table/rope/diffusion-fixed.onnx}
  - arg: {name: out, default: rollouts/rope}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
