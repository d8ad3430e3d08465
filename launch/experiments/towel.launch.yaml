# The towel task, with the fixed-view Diffusion Policy that `robostage table --out table` trains.
launch:
  - arg: {name: rig, default: sim4}
  - arg: {name: task, default: towel}
  - arg: {name: policy, default: table/towel/diffusion-fixed.onnx}
  - arg: {name: out, default: rollouts/towel}

  - include: {file: $(find-pkg-share robostage)/launch/deploy.launch.yaml}
